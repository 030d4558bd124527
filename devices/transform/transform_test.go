package transform_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/transform"
)

const order = `{"id": 12345678901234567890123, "note": "<a> & \"b\"", "tags": ["x"]}`

func TestContract(t *testing.T) {
	devicetest.CheckProcessor(t, transform.Kind(), "jq: '{was: .}'\nmeta: {size: $body | length, origin: empty}")
}

func TestBody(t *testing.T) {
	for settings, want := range map[string]string{
		"jq: '{id, note}'":                    `{"id":12345678901234567890123,"note":"<a> & \"b\""}`,
		"jq: .note":                           `<a> & "b"`,
		"jq: .note | tojson":                  `"<a> & \"b\""`,
		"jq: .id == 0":                        `false`,
		`jq: '""'`:                            ``,
		"template: '{{ .note }} {{ .tags }}'": `<a> & "b" ["x"]`,
		"meta: {id: .id}":                     order,
	} {
		m := devices.NewMessage([]byte(order))
		if got := devicetest.Open(t, transform.Kind(), settings).Process(t.Context(), m); got != devices.Pass() || string(m.Body()) != want {
			t.Errorf("%s: got %+v and %s, want %s", settings, got, m.Body(), want)
		}
	}
}

func TestAllReadTheMessageAsItArrived(t *testing.T) {
	m := devices.NewMessage([]byte(order))
	m.Meta = devices.Metadata{"a": devices.Text("A"), "b": devices.Text("B"), "kept": devices.Text("K"), "gone": devices.Text("G")}
	got := devicetest.Open(t, transform.Kind(),
		"jq: $meta.a\nmeta: {a: $meta.b, b: $meta.a, id: .id, tags: .tags, gone: .missing}").Process(t.Context(), m)
	want := devices.Metadata{
		"a": devices.Text("B"), "b": devices.Text("A"), "kept": devices.Text("K"),
		"id": devices.Number("12345678901234567890123"), "tags": devices.JSON(`["x"]`),
	}
	if got != devices.Pass() || string(m.Body()) != "A" || !maps.Equal(m.Meta, want) {
		t.Errorf("got %+v, the body %s and %v", got, m.Body(), m.Meta)
	}
}

func TestFailuresArePermanentAndChangeNothing(t *testing.T) {
	for settings, want := range map[string]string{
		"jq: .missing\nmeta: {a: .id}":  "null or nothing",
		"jq: empty":                     "null or nothing",
		"jq: .id, .note":                "more than one",
		"template: a {{ .missing }}":    ".missing",
		"jq: .id\nmeta: {bad: .note.x}": "meta bad",
	} {
		m := devices.NewMessage([]byte(order))
		got := devicetest.Open(t, transform.Kind(), settings).Process(t.Context(), m)
		if got.Outcome != devices.Failed || !got.Permanent || !strings.Contains(got.Reason, want) || string(m.Body()) != order || m.Meta != nil {
			t.Errorf("%q: got %+v, the body %s and %v", settings, got, m.Body(), m.Meta)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	devicetest.Refuse(t, transform.Kind(), "meta: {}", "changes nothing")
	devicetest.Refuse(t, transform.Kind(), "jq: .a\ntemplate: b", "keep one")
	devicetest.Refuse(t, transform.Kind(), `meta: {"": .a}`, "name")
}
