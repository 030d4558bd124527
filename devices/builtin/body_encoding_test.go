package builtin_test

import (
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/codec"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/filter"
	"github.com/sluice-engine/sluice/devices/script"
	"github.com/sluice-engine/sluice/devices/transform"
)

func inUTF16(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

// read returns the body that a device produces, or the reason for its failure.
func read(t *testing.T, kind devices.Kind, settings, body string) string {
	t.Helper()
	m := devices.NewMessage([]byte(body))
	if result := devicetest.Open(t, kind, settings).Process(t.Context(), m); result != devices.Pass() {
		return "failed: " + result.Reason
	}
	return string(m.Body())
}

func TestBOMsLineEndingsAndUTF16DoNotChangeTheResult(t *testing.T) {
	const name, object, element = "Zoë 🙂", "{\n\"name\": \"Zoë 🙂\"\n}\n", "<o>\n<name>Zoë 🙂</name>\n</o>\n"
	const xpath = `template: '{{ xpath("/o/name") }}'`
	for _, c := range []struct {
		kind            devices.Kind
		settings, clean string
	}{
		{transform.Kind(), `template: '{{ .name }}'`, object},
		{transform.Kind(), `template: '{{ .name? // "unseen" }}'`, object},
		{transform.Kind(), `template: '{{ . }}'`, name},
		{transform.Kind(), xpath, element},
		{transform.Kind(), xpath, `<?xml version="1.0" encoding="UTF-8"?>` + "\n" + element},
		{transform.Kind(), xpath, `<?xml version="1.0" encoding="utf-16"?>` + "\n" + element},
		{script.Kind(), `source: msg.body = msg.body.name`, object},
		{script.Kind(), `source: msg.body = JSON.parse(msg.text).name`, object},
		{codec.Kind(), "decode: base64", "Wm/DqyDw\nn5mC\n"},
	} {
		crlf := strings.ReplaceAll(c.clean, "\n", "\r\n")
		for form, body := range map[string]string{
			"clean": c.clean, "CRLF": crlf, "a BOM": "\uFEFF" + c.clean, "two BOMs": "\uFEFF\uFEFF" + c.clean,
			"empty lines":   strings.ReplaceAll(c.clean, "\n", "\n\n"),
			"little-endian": inUTF16(unicode.LittleEndian, unicode.UseBOM, crlf),
			"big-endian":    inUTF16(unicode.BigEndian, unicode.UseBOM, c.clean),
		} {
			if got := read(t, c.kind, c.settings, body); got != name {
				t.Errorf("%s on %q, %s: got %q", c.settings, c.clean, form, got)
			}
		}
	}
}

func TestABodyThatCannotBeReadNamesItsCause(t *testing.T) {
	const latin, notText = "{\"id\": 7,\n\"name\": \"Zo\xeb\"}", "these bytes are not text in UTF-8"
	unmarked := func(text string) string { return inUTF16(unicode.LittleEndian, unicode.IgnoreBOM, text) }
	for _, c := range []struct {
		kind                 devices.Kind
		settings, body, want string
	}{
		{transform.Kind(), "jq: .name", latin, "line 2, character 12: " + notText},
		{transform.Kind(), `jq: .name == "Zoë"`, latin, "line 2, character 12: " + notText},
		{transform.Kind(), "jq: .", latin, "line 2, character 12: " + notText},
		{transform.Kind(), "jq: .name", unmarked(`{"name": 1}`), "if it is UTF-16 without a byte order mark, set charset"},
		{transform.Kind(), "jq: .name", "{\n\"name\": 1,\n}", "line 3, character 1: the body is not valid JSON"},
		{transform.Kind(), "jq: .name", `{"é": 1 "name": 2}`, "line 1, character 9: the body is not valid JSON"},
		{transform.Kind(), "template: '{{ .name? }}'", ` [1,`, "line 1, character 4: the body is not valid JSON: unexpected end"},
		{filter.Kind(), "keep: .paid?", `{paid: true}`, "line 1, character 2: the body is not valid JSON"},
		{script.Kind(), "source: msg.body.customer.name", `{"customer": {},}`, "line 1, character 17: the body is not valid JSON"},
		{transform.Kind(), `jq: xpath("/a")`, unmarked("<a/>"), "if it is UTF-16 without a byte order mark, set charset"},
		{transform.Kind(), `jq: xpath("/a")`, "<a>\nZo\xeb</a>", "line 2, character 3: " + notText},
		{transform.Kind(), "jq: '@base64'", "\xff\xfe\x00\x00", "For binary data, use $body"},
		{transform.Kind(), "jq: '{text: .}'", "M\xfcller", "line 1, character 2: " + notText},
		{transform.Kind(), "jq: '{text: $body}'", "M\xfcller", "would replace bytes"},
		{transform.Kind(), "jq: $body | tojson", "M\xfcller", "would replace bytes"},
		{transform.Kind(), "jq: '{text: @base64d}'", "TfxsbGVy", "would replace bytes"},
		{script.Kind(), "source: msg.body.name", latin, "line 2, character 12: " + notText},
	} {
		if got := read(t, c.kind, c.settings, c.body); !strings.HasPrefix(got, "failed: ") || !strings.Contains(got, c.want) {
			t.Errorf("%s on %q: got %q, want %q", c.settings, c.body, got, c.want)
		}
	}
}

func TestTheValidPartOfAMalformedBodyCanBeRead(t *testing.T) {
	for _, c := range [][3]string{
		{".id", "{\"id\": 7, \"name\": \"Zo\xeb\"}", "7"},
		{"$body | @base64", "\xff\xfea\x00", "//5hAA=="},
		{`xpath("/a")`, "\uFEFF" + `<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>`, "é"},
	} {
		if got := read(t, transform.Kind(), "template: "+strconv.Quote("{{ "+c[0]+" }}"), c[1]); got != c[2] {
			t.Errorf("%s on %q: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
