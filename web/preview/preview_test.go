package preview

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestPreview(t *testing.T) {
	for _, tc := range []struct {
		body, format, text string
		cut                bool
	}{
		{body: `{"z":1.10,"a":[ ],"z":12345678901234567890}`, format: "JSON", text: "{\n  \"z\": 1.10,\n  \"a\": [],\n  \"z\": 12345678901234567890\n}"},
		{body: `{"a":["b\`, cut: true, format: "JSON", text: "{\n  \"a\": [\n    \"b\\"},
		{body: `{"a":["b\`, format: "text", text: `{"a":["b\`},
		{body: "{}\n{}\n", cut: true, format: "text", text: "{}\n{}\n"},
		{body: "né\xc3", cut: true, format: "text", text: "né"},
		{body: "n\xc3", format: "binary", text: "00000000  6e c3 " + strings.Repeat(" ", 44) + "|n.|"},
		{body: "\ufeff[1]\r\n", format: "JSON", text: "[\n  1\n]"},
		{body: "\ufeff<?xml version='1.0' encoding='ISO-8859-1'?>\r\n<a x='1'> <b>1 &amp; 2</b><c/><d> </d><!-- n --><e><![CDATA[<]]></e></a>",
			format: "XML",
			text: "<?xml version='1.0' encoding='ISO-8859-1'?>\n<a x='1'>\n  <b>1 &amp; 2</b>\n  <c/>\n  <d> </d>\n  <!-- n -->\n  " +
				"<e><![CDATA[<]]></e>\n</a>"},
		{body: "<a><b>1</b><c", cut: true, format: "XML", text: "<a>\n  <b>1</b><c"},
		{body: "<a><b></a>", format: "text", text: "<a><b></a>"},
	} {
		if p := New(Body{Bytes: []byte(tc.body), Cut: tc.cut}, AsFormatted, MaxBytes); p.Format != tc.format || p.Text() != tc.text {
			t.Errorf("%q shows as %s %q, want %s %q", tc.body, p.Format, p.Text(), tc.format, tc.text)
		}
	}
}

func TestPreviewOfDeepJSONStaysSmall(t *testing.T) {
	body := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	if p := New(Body{Bytes: []byte(body)}, AsFormatted, MaxBytes); p.Format != "JSON" || len(p.Text()) > 50*len(body) {
		t.Errorf("%d bytes show as %d of %s", len(body), len(p.Text()), p.Format)
	}
}

func FuzzPreviewChangesOnlySpace(f *testing.F) {
	for _, seed := range []string{` {"a\"":{ },"b\\":[1e9,true,null,[[]]],"c":" ,:{\u00e9"} `, `-0.0`, `[1,`, "\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		p := New(Body{Bytes: body, Cut: true}, AsFormatted, MaxBytes)
		var want, got bytes.Buffer
		if p.Format != "JSON" || p.More || json.Compact(&want, body) != nil {
			return
		}
		if err := json.Compact(&got, []byte(p.Text())); err != nil || got.String() != want.String() {
			t.Errorf("%q shows as %q (%v)", body, p.Text(), err)
		}
	})
}
