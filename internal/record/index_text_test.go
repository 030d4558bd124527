package record_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestAnIndexTextIsShortValidTextAndDiffersForDifferentValues(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		value := strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "piece")), rapid.IntRange(1, 100).Draw(t, "times"))
		indexed := record.IndexText(value)
		if len(indexed) > 256 || !utf8.ValidString(indexed) || strings.Contains(indexed, "\x00") {
			t.Fatalf("the indexed is %q", indexed)
		}
		if record.IndexText(indexed) != indexed || record.IndexText(value+"\xff") == indexed {
			t.Fatalf("the indexed %q changes, or is shared", indexed)
		}
	})
}
