package query

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/testkit/jsontest"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestParsingOnlySomeMembersChangesNoResult(t *testing.T) {
	bodies := rapid.OneOf(jsontest.Text("1", "1.10"), jsontest.Damaged("1"))
	proptest.Check(t, func(rt *rapid.T) {
		body := `{"a":` + bodies.Draw(rt, "a") + `,"other":` + bodies.Draw(rt, "other") + `,"s":"text"}`
		limits := Limits{Depth: rapid.IntRange(3, 4).Draw(rt, "limit")}
		// The programs share one message, as the devices of a channel do.
		shared := message(body)
		parsed := message(body)
		outcome(t.Context(), mustCompile(t, ".", limits), parsed)
		for range 3 {
			source := rapid.SampledFrom([]string{".a", ".a.b", ".missing.b", ".s.x", "{a, s}", ".a == .b", "[.s, .other]", "keys"}).Draw(rt, "source")
			e := mustCompile(t, source, limits)
			if got, want := outcome(t.Context(), e, shared), outcome(t.Context(), e, parsed); got != want {
				rt.Fatalf("%s on %q: got %s, want %s", source, body, got, want)
			}
		}
	})
}
