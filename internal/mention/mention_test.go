package mention

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestReplace(t *testing.T) {
	for value, texts := range map[string]map[string]string{
		"ann@example.com": {
			"no to Ann@Example.COM.":                                                       "no to [erased].",
			"field.email=ann%40example.com&x=1":                                            "field.email=[erased]&x=1",
			"filter=field.email%3Dann%2540example.com":                                     "filter=field.email%3D[erased]",
			`{"to":"ann\u0040example.com"}`:                                                `{"to":"[erased]"}`,
			`one\nann@example.com`:                                                         `one\n[erased]`,
			"welcome/ann@example.com#0":                                                    "welcome/[erased]#0",
			"mary-ann@example.com d'ann@example.com":                                       "mary-ann@example.com d'ann@example.com",
			"d%27ann%40example.com ann@example.com.uk":                                     "d%27ann%40example.com ann@example.com.uk",
			"joann@example.com mary.ann@example.com ann@example.community ann@example.com": "joann@example.com mary.ann@example.com ann@example.community [erased]",
		},
		`zoë "z" o'brien`: {
			`ZOË "Z" O'BRIEN`:               "[erased]",
			`q=Zo%C3%AB+%22Z%22+O%27Brien`:  "q=[erased]",
			`"ZO\u00cb \"Z\" O\u0027Brien"`: `"[erased]"`,
		},
		"山田太郎": {"顧客山田太郎様": "顧客[erased]様", `\u5c71\u7530\u592a\u90ce`: "[erased]"},
		"4711001": {
			"patient 4711001 not found, 47110012 found":          "patient [erased] not found, 47110012 found",
			"message 4711001, /messages/4711001/body, 0.4711001": "message 4711001, /messages/4711001/body, 0.4711001",
		},
		"12": {
			`key "12": a note`:                            `key "[erased]": a note`,
			"jsonl: field.customer=12&state=x":            "jsonl: field.customer=[erased]&state=x",
			`no to {"customer":12}`:                       `no to {"customer":[erased]}`,
			`key "123", customer=120, order_id=12`:        `key "123", customer=120, order_id=12`,
			"job 12: 12 messages at 12:30 from 10.0.0.12": "job 12: 12 messages at 12:30 from 10.0.0.12",
		},
		"erased": {"key=[erased] key=erased": "key=[erased] key=[erased]"},
		"c-1200": {"C-1200-B C-1200.1 X_C-1200 C-1200: no": "C-1200-B C-1200.1 X_C-1200 [erased]: no"},
		"over":   {`handed over, the key is over, key "Over Lee", key "Over"`: `handed over, the key is over, key "Over Lee", key "[erased]"`},
	} {
		m := New("customer", value)
		for text, want := range texts {
			if got := m.Replace("", text); got != want {
				t.Errorf("%q in %q gives %q, want %q", value, text, got, want)
			}
			if m.In(text) != (text != want) || m.In(want) {
				t.Errorf("%q is in %q: %t, and in %q: %t", value, text, m.In(text), want, m.In(want))
			}
			if text != want && !passesLike(m, text) {
				t.Errorf("%q matches none of %q", text, m.LikePatterns())
			}
		}
	}
}

func passesLike(m Matcher, text string) bool {
	return slices.ContainsFunc(m.LikePatterns(), func(pattern string) bool {
		return regexp.MustCompile("(?is)" + strings.ReplaceAll(pattern, "%", ".*")).MatchString(text)
	})
}

func TestAShortValueNeedsALabel(t *testing.T) {
	m := New("customer", "12")
	for _, c := range []struct{ got, want string }{
		{m.Replace("key", "12"), "[erased]"},
		{m.Replace("key", "123"), "123"},
		{m.Replace("done", "12"), "12"},
		{m.Replace("key", "order-12"), "order-12"},
		{m.Anywhere().Replace("", "order-12"), "order-[erased]"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestOtherValuesAndNamesAreNeverTaken(t *testing.T) {
	m := New("name", "ann lee").Except("Mary Ann Lee", "Ann Lee B")
	for _, c := range []struct{ got, want string }{
		{m.Anywhere().Replace("", "mary%20ann%20lee, Ann Lee B, Ann Lee bought"), "mary%20ann%20lee, Ann Lee B, [erased] bought"},
		{m.Replace("", "Jo-Ann Lee"), "Jo-Ann Lee"},
		{m.Possible().Replace("", "Jo-Ann Lee"), "Jo-[erased]"},
		{New("name", "erp-1").Except("erp-1").Possible().Replace("", "/queues/erp-1?name=erp-1"), "/queues/erp-1?name=[erased]"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestOtherSpellingsAreFound(t *testing.T) {
	if got := New("name", "jo strauss", "Jo  Strauß").Replace("", "JO STRAUSS, jo  strauß"); got != "[erased], [erased]" {
		t.Errorf("got %q", got)
	}
}

func TestReplaceInJSONKeepsTheDocumentValid(t *testing.T) {
	layout := Layout{Fixed: []string{"action"}, Base64: []string{"contains"}, Nested: []string{"entry"}}
	const untouched = `{"z": 1,  "a": "other"}` + "\n"
	text := untouched + `{"action":"purge","contains":"YSBwdXJnZQ==","entry":"{\"action\":\"purge\",\"r\":\"purge\"}\n",` +
		`"id":12345678901234567890,"list":["<purge>"],"purge":true}`
	want := untouched + `{"action":"purge","contains":"YSBbZXJhc2VkXQ==","entry":"{\"action\":\"purge\",\"r\":\"[erased]\"}\n",` +
		`"id":12345678901234567890,"list":["<[erased]>"],"purge":true}`
	if got := New("name", "purge").Anywhere().ReplaceInJSON(layout, text); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
