package record

import (
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/proptest"
)

// mostlyPlain texts take the quick way often, and sometimes only just miss it.
func mostlyPlain() *rapid.Generator[string] {
	return rapid.OneOf(rapid.StringMatching(`[a-z<&]{0,3}`), rapid.StringMatching(`[a-z]{1,3}`), rapid.StringMatching(`[a"\\\n\x7fé]{0,2}`))
}

func TestTheQuickWayWritesStepsAsJSONDoes(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		text := func() string { return mostlyPlain().Draw(t, "text") }
		number := func() int64 { return rapid.Int64Range(-1, 2).Draw(t, "number") }
		s := Step{Attempt: int32(number()), Device: text(), Outcome: text(), Reason: text(), At: Micros(number()), Took: number(),
			To: text(), Node: text(), Version: text(), Rewrote: rapid.Bool().Draw(t, "rewrote"),
			Summary: text(), Restricted: rapid.Bool().Draw(t, "restricted"), Erased: rapid.Bool().Draw(t, "erased")}
		if got, want := string(s.appendLine([]byte("before"))), "before"+string(encode(s)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestTheQuickWayKeepsMetadata(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		value := rapid.Custom(func(t *rapid.T) devices.Value {
			return devices.Value{Type: rapid.SampledFrom([]devices.Type{devices.TypeText, devices.TypeNumber}).Draw(t, "type"), Data: mostlyPlain().Draw(t, "data")}
		})
		meta := devices.Metadata(rapid.MapOfN(mostlyPlain(), value, 1, 3).Draw(t, "meta"))
		if got := DecodeMeta(EncodeMeta(meta)); !maps.Equal(got, meta) {
			t.Fatalf("%v came back as %v", meta, got)
		}
	})
}
