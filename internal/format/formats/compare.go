package formats

import (
	"iter"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// A Comparison is two texts in one format, as values.
type Comparison struct {
	Format *format.Format
	// Differences yields the fields that differ. If the later text is cut, a field that it lacks does not count.
	Differences iter.Seq[jsonvalue.Difference]
}

// Compare returns false unless both texts are in one format that has fields.
// afterCut says that after is only the start of a text.
func Compare(before, after []byte, afterCut bool) (Comparison, bool) {
	for _, f := range all {
		if f.Changes != nil {
			if differences, ok := f.Changes(before, after, afterCut); ok {
				return Comparison{f, differences}, true
			}
		}
		if f.Comparable == nil {
			continue
		}
		if beforeValue, ok := f.Comparable(before, false); ok {
			afterValue, ok := f.Comparable(after, afterCut)
			return Comparison{f, valueDifferences(beforeValue, afterValue, afterCut)}, ok
		}
	}
	return Comparison{}, false
}

func valueDifferences(before, after any, afterCut bool) iter.Seq[jsonvalue.Difference] {
	return func(yield func(jsonvalue.Difference) bool) {
		for d := range jsonvalue.Differences(before, after) {
			_, isMissing := d.New.(jsonvalue.Absent)
			if isMissing && afterCut {
				continue
			}
			if !yield(d) {
				return
			}
		}
	}
}

// HasPlainValues reports whether each difference is between two plain texts, and is shown as one [ChangeLine].
func (c Comparison) HasPlainValues() bool { return c.Format.Changes != nil }

// Lines yields a [ChangeLine] for each difference, or else a line with - for its old value and one with + for the new one.
func (c Comparison) Lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		side := func(sign string, path []any, value any) bool {
			_, isMissing := value.(jsonvalue.Absent)
			return isMissing || yield(sign+" "+c.Format.Path(path)+": "+jsonvalue.Compact(value))
		}
		for d := range c.Differences {
			var more bool
			if c.HasPlainValues() {
				more = yield(ChangeLine(d))
			} else {
				more = side("-", d.Path, d.Old) && side("+", d.Path, d.New)
			}
			if !more {
				return
			}
		}
	}
}

// maxShownValue is how many bytes of a value a change shows.
const maxShownValue = 120

// ChangeLine returns a difference between plain texts, as in "PID-5.1: DOE → ROE". Of a long text it shows where the two part.
func ChangeLine(d jsonvalue.Difference) string {
	before, _ := d.Old.(string)
	after, _ := d.New.(string)
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	start := 0
	if max(len(before), len(after)) > maxShownValue {
		start = max(0, same-maxShownValue/4)
	}
	return d.Path[0].(string) + ": " + shownValue(before, start) + " → " + shownValue(after, start)
}

func shownValue(text string, start int) string {
	if text == "" {
		return "(empty)"
	}
	end := min(len(text), start+maxShownValue)
	shown := strings.ToValidUTF8(text[start:end], "")
	if strings.TrimSpace(shown) != shown || strings.ContainsFunc(shown, unicode.IsControl) {
		shown = strconv.Quote(shown)
	}
	if start > 0 {
		shown = "…" + shown
	}
	if end < len(text) {
		shown += "…"
	}
	return shown
}
