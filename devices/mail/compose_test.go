package mail_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
)

func TestAWholeMail(t *testing.T) {
	m := message(`{"name": "Müller, \"Jo\" <x@evil.test>", "email": "jo@bücher.example", "team": ["Bo <bo@example.com>", "ops@example.com"],
		"no": "2026/17", "pdf": "AP8K"}`)
	got := deliver(t, `
to: ['{{ .name }} <{{ .email }}>', ops@example.com]
cc: [{list: .team}]
bcc: hidden@example.com
from: Shop <shop@example.org>
reply_to: help@example.org
subject: Rechnung {{ .no }} für Sie
body: "Hallo {{ .name }}\n.\n..\nEnde"
html: '<p title="{{ .name }}">{{ .name | @html }} {{ "<br>" | @text }}</p>'
attach:
  - {name: 'Ü {{ .no }}.pdf', content: .pdf, base64: true}
  - {name: team.json, content: .team}
`, m)
	equal(t, "the envelope", fmt.Sprint(got.From, got.To), "shop@example.org[jo@xn--bcher-kva.example ops@example.com bo@example.com hidden@example.com]")
	to, err := got.Header.AddressList("To")
	if err != nil || len(to) != 2 || to[0].Name != `Müller, "Jo" <x@evil.test>` {
		t.Errorf("To is %v, %v", to, err)
	}
	equal(t, "Cc", got.Header.Get("Cc"), `"Bo" <bo@example.com>, <ops@example.com>`)
	equal(t, "Reply-To", got.Header.Get("Reply-To"), "<help@example.org>")
	equal(t, "Message-ID", got.Header.Get("Message-ID"), "<key1@example.org>")
	if bytes.Contains(got.Raw, []byte("hidden")) {
		t.Errorf("the mail shows its Bcc:\n%s", got.Raw)
	}
	equal(t, "the subject", got.Subject, "Rechnung 2026/17 für Sie")
	equal(t, "the text", got.Text, "Hallo Müller, \"Jo\" <x@evil.test>\n.\n..\nEnde")
	equal(t, "the HTML", got.HTML, `<p title="Müller, &#34;Jo&#34; &lt;x@evil.test&gt;">Müller, &quot;Jo&quot; &lt;x@evil.test&gt; <br></p>`)
	equal(t, "the files", fmt.Sprint(got.Attachments),
		"[{Ü 2026_17.pdf application/pdf \x00\xff\n} {team.json application/json [\"Bo <bo@example.com>\",\"ops@example.com\"]}]")
	exchange := m.TakeNotes().Exchange
	equal(t, "the request", exchange.Request, "mail to "+strings.Join(got.To, ", ")+": "+got.Subject)
	equal(t, "the status", exchange.Status, "250 2.0.0 queued")
}

func TestAMessageThatGivesNoMailIsErrored(t *testing.T) {
	server := smtptest.Start(t, smtptest.Options{})
	check := func(settings string, m *devices.Message, reason string) {
		t.Helper()
		wantResult(t, open(t, server, settings).Process(t.Context(), m), "refusal", reason)
	}
	for _, value := range []string{
		"a@example.com, b@example.com", "a@example.com;b@example.com", "<b@example.com>", "a@example.com <b@example.com>",
		"team: b@example.com;", "a@example.com\r\nBcc: b@example.com", "b@example.com> NOTIFY=NEVER <a", "b@example.com (",
		`"b@example.com"`, "=?utf-8?q?b=40example.com?=", "a b",
	} {
		for _, template := range []string{"{{ .v }}", "{{ .v }}@example.com", "Ann <{{ .v }}>"} {
			check("subject: s\nto: '"+template+"'", withValue(value), "is not exactly one address")
		}
	}
	const one, list = "subject: s\nto: '{{ .v }}'", "subject: s\nto: [{list: .v}]"
	check(one, withValue(" "), "to: the address is empty")
	check(one, withValue(nil), "to: {{ .v }}: ")
	check(one, withValue(strings.Repeat("a", 250)+"@example.com"), "limit of 254 bytes")
	check(one, withValue("jö@example.com"), "does not offer SMTPUTF8")
	check(list, withValue([]any{}), "has no recipient")
	check(list, withValue("a@example.com"), "must give an array")
	check(list, withValue([]any{7}), "item 1 is not a string")
	check(list, withValue([]any{"a@example.com", "b@example.com, c@example.com"}), "item 2: ")
	check(list, withValue([]any{"team: b@example.com;"}), "item 1: ")
	check(list+"\ncc: b@example.com", withValue(slices.Repeat([]any{"a@example.com"}, 100)), "101 addresses, and the limit is 100")
	check("to: a@example.com\nsubject: '{{ .v }}'", withValue(strings.Repeat("x", 4001)), "subject: it has 4001 bytes")
	check(simple, message("\xff\x00"), "send it with attach")
	check(simple+"attach: '{{ .v }}'", withValue(".."), "attachment 1: name: ")
	check(simple+"attach: [{name: a, content: .v, base64: true}]", withValue("?"), "attachment 1: content: illegal base64")
	check(simple+"attach: [{name: a, content: .v}]", withValue(nil), "null or nothing")
	check(simple+"attach: [a, b]", message(strings.Repeat("x", 16<<20+1)), "the limit is 32MB")
	if mails := server.Mails(); len(mails) > 0 {
		t.Errorf("%d mails were sent", len(mails))
	}
}

func TestAnyTextStaysText(t *testing.T) {
	server := smtptest.Start(t, smtptest.Options{})
	device := open(t, server, "to: '{{ .v[:200] }} <a@example.com>'\nsubject: '{{ .v }}'\nbody: \"{{ .v }}\\n\"\nattach: 'f{{ .v[:50] }}'")
	pieces := []string{"\r\n", "\n", "\r", ".", " ", "\t", "\x00", "é", "😀", `"`, `\`, ",", ";", "<b@example.com>", "Bcc: b@example.com",
		"=?utf-8?q?x?=", "(", strings.Repeat("w", 330)}
	proptest.Check(t, func(rt *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 12).Draw(rt, "pieces"), "")
		if result := device.Process(t.Context(), withValue(text)); result.Outcome != devices.Passed {
			rt.Fatalf("got %+v", result)
		}
		mails := server.Mails()
		got := mails[len(mails)-1]
		oneLine := func(text string) string {
			return strings.TrimSpace(strings.Join(strings.FieldsFunc(text, unicode.IsControl), " "))
		}
		runes := []rune(text)
		to, err := got.Header.AddressList("To")
		if err != nil || len(to) != 1 || to[0].Name != oneLine(string(runes[:min(len(runes), 200)])) || !slices.Equal(got.To, []string{"a@example.com"}) {
			rt.Errorf("To is %q for %v: %v", got.Header.Get("To"), got.To, err)
		}
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(got.Header)), func(name string) bool { return name == "Subject" })
		if strings.Join(names, " ") != "Auto-Submitted Content-Type Date From Message-Id Mime-Version To" {
			rt.Errorf("the headers are %v", names)
		}
		if got.Subject != oneLine(text) || got.Text != strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text+"\n") {
			rt.Errorf("got the subject %q and the text %q", got.Subject, got.Text)
		}
		if len(got.Attachments) != 1 || strings.ContainsAny(got.Attachments[0].Name, "\r\n\\\"") {
			rt.Errorf("got the files %q", got.Attachments)
		}
	})
}

func TestAnAttachmentArrivesByteForByte(t *testing.T) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	for _, c := range []struct{ attach, charset, body, wantType string }{
		{"{name: a.csv, type: text/csv}", "", "a,b\n.\n1,2\r\n", "text/csv; charset=utf-8"},
		{"{name: a.csv, type: text/csv}", "windows-1252", "\x80\n", "text/csv; charset=windows-1252"},
		{"{name: a.csv, type: text/csv}", "", "\x80\n", "text/csv"},
		{"a.eml", "", strings.Repeat(string(everyByte), 100), "application/octet-stream"},
		{"empty", "", "", "application/octet-stream"},
	} {
		m := message(c.body)
		m.SetMeta(devices.CharsetEntry, devices.Text(c.charset))
		got := deliver(t, simple+"attach: ["+c.attach+"]", m)
		if len(got.Attachments) != 1 || got.Attachments[0].Content != c.body || got.Attachments[0].Type != c.wantType || got.Text != "" {
			t.Errorf("%s: got %.80q and the text %q", c.attach, got.Attachments, got.Text)
		}
	}
}

func TestAnAttachmentHasTheCharsetThatItDeclares(t *testing.T) {
	const declaration = `<?xml version="1.0" encoding="ISO-8859-1"?>`
	got := deliver(t, simple+"attach: [{name: a.xml, content: .v}]", withValue(declaration+"<a>é</a>"))
	equal(t, "the file", got.Attachments[0].Content, declaration+"<a>\xe9</a>")
}

func TestTheMessageIsTheDefaultText(t *testing.T) {
	long := strings.Repeat("x", 5000)
	m := message("5 \x80\n.\n" + long + "\n")
	m.SetMeta(devices.CharsetEntry, devices.Text("windows-1252"))
	got := deliver(t, simple, m)
	equal(t, "the text", got.Text, "5 €\n.\n"+long+"\n")
	equal(t, "the sender", got.From, "sluice@example.com")
}
