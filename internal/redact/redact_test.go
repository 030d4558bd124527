package redact_test

import (
	"encoding/json"
	"net/url"
	"strconv"
	"testing"

	"github.com/sluice-engine/sluice/internal/redact"
)

func TestEveryFormOfASecretIsMasked(t *testing.T) {
	const secret = "p@ss \"<w/ord>\"\x01"
	inJSON, err := json.Marshal(secret)
	if err != nil {
		t.Fatal(err)
	}
	r := redact.New(secret)
	for _, text := range []string{
		`"` + secret + `"`, `"` + url.QueryEscape(secret) + `"`, `"` + url.PathEscape(secret) + `"`, string(inJSON), strconv.Quote(secret),
	} {
		if got := r.String(text); got != `"`+redact.Mask+`"` {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestASecretIsMaskedInARequestURL(t *testing.T) {
	got := redact.New("pé/s w+d").String("?written=p%C3%A9/s%20w+d&filled=p%C3%A9%2Fs%20w%2Bd")
	if got != "?written=[redacted]&filled=[redacted]" {
		t.Error(got)
	}
}

func TestString(t *testing.T) {
	r := redact.New("abc", "abcdef", "act")
	for text, want := range map[string]string{
		"nothing here": "nothing here",
		"abc, abc":     "[redacted], [redacted]",
		"abcdef":       "[redacted]",
		"act":          "[redacted]",
	} {
		if got := r.String(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestBytesLeavesItsInputAlone(t *testing.T) {
	body := []byte("\xff a-long-secret \x00")
	if got := redact.New("a-long-secret").Bytes(body); string(got) != "\xff [redacted] \x00" || string(body) != "\xff a-long-secret \x00" {
		t.Errorf("got %q, and the input is %q", got, body)
	}
}

func TestBlankSecretsHideNothing(t *testing.T) {
	r := redact.New("", " \n")
	if r != nil || r.String("a b") != "a b" || string(r.Bytes([]byte("a b"))) != "a b" {
		t.Errorf("got %v, want a nil Redactor that changes nothing", r)
	}
}
