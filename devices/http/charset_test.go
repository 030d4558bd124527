package http_test

import (
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

func TestARequestIsInTheCharsetThatItsContentTypeNames(t *testing.T) {
	const latinXML = "<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><a>\xfc</a>"
	for _, c := range []struct{ settings, body, sent, contentType string }{
		{"charset: windows-1252", "Müller €", "M\xfcller \x80", "text/plain; charset=windows-1252"},
		{"charset: ISO-8859-1", "<a>ü</a>", latinXML, "application/xml; charset=iso-8859-1"},
		{"charset: UTF-16", "a", "\xff\xfea\x00", "text/plain; charset=utf-16"},
		{"charset: utf-8", latinXML, `<?xml version="1.0" encoding="UTF-8"?><a>ü</a>`, "application/xml; charset=utf-8"},
		{"body: $text", latinXML, latinXML, "application/xml; charset=iso-8859-1"},
		{"body: $text\nheaders: {Content-Type: text/xml; charset=utf-8}", latinXML, `<?xml version="1.0" encoding="UTF-8"?><a>ü</a>`, "text/xml; charset=utf-8"},
		{"charset: latin1\nheaders: {content-type: text/csv}", "ü", "\xfc", "text/csv; charset=iso-8859-1"},
		{"headers: {Content-Type: text/csv; charset=ISO-8859-1}", "ü", "\xfc", "text/csv; charset=ISO-8859-1"},
		{"headers: {Content-Type: text/csv; charset=ISO-8859-1}", "\xfc", "\xfc", "text/csv; charset=ISO-8859-1"},
	} {
		r := receive(t, "url: http://HOST\n"+c.settings, c.body)
		if r.body != c.sent || r.Header.Get("Content-Type") != c.contentType {
			t.Errorf("%s on %q: got %q as %s", c.settings, c.body, r.body, r.Header.Get("Content-Type"))
		}
	}
	wantKind(t, ask(t, "charset: ISO-8859-1", delivery("a\nŁ"), answer{status: 200}), "refusal", "line 2, character 1: ISO-8859-1 has no character U+0141")
}

func TestAReplyIsReadInItsCharset(t *testing.T) {
	latin := answer{status: 200, body: "{\"n\":\"\xfc\"}", headers: "Content-Type=application/json%3Bcharset=ISO-8859-1"}
	for settings, want := range map[string]string{
		"into: body":   `{"n":"ü"}`,
		"into: body.r": `{"r":{"n":"ü"}}`,
		"into: body\non_reply: [{status: 200, then: pass, value: .n}]": "ü",
	} {
		m := delivery("{}")
		result := ask(t, settings, m, latin)
		if text, err := formats.Text(m); string(text) != want {
			t.Errorf("%s: got %q, %v, %+v", settings, text, err, result)
		}
	}
	latin.status = 400
	wantKind(t, ask(t, "", delivery("{}"), latin), "refusal", `{"n":"ü"}`)
}

func TestAWebhookKeepsItsBytesAndItsCharset(t *testing.T) {
	emit, received := recorder()
	address, _ := listen(t, "allow_anonymous: true", emit)
	for _, c := range [][3]string{{"M\xfcller", "ISO-8859-1", "ISO-8859-1"}, {"Miller", "ISO-8859-1", ""}, {"Müller", "utf-8", ""}} {
		post(address+"/", c[0], "Content-Type: text/plain; charset="+c[1]).want(t, 202, "")
		if m := <-received; string(m.Body()) != c[0] || m.Meta[devices.CharsetEntry].Data != c[2] {
			t.Errorf("%q: got %q with %v", c[0], m.Body(), m.Meta)
		}
	}
}
