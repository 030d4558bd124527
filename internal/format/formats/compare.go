package formats

import (
	"iter"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// A Comparison is two texts in one format, as values.
type Comparison struct {
	Format        *format.Format
	before, after any
	afterCut      bool
}

// Compare returns false unless both texts are in one format that has fields.
// afterCut says that after is only the start of a text.
func Compare(before, after []byte, afterCut bool) (Comparison, bool) {
	for _, f := range all {
		if f.Comparable == nil {
			continue
		}
		beforeValue, ok := f.Comparable(before, false)
		if !ok {
			continue
		}
		afterValue, ok := f.Comparable(after, afterCut)
		return Comparison{f, beforeValue, afterValue, afterCut}, ok
	}
	return Comparison{}, false
}

// Differences yields the fields that differ. If the later text is cut, a field that it lacks does not count.
func (c Comparison) Differences() iter.Seq[jsonvalue.Difference] {
	return func(yield func(jsonvalue.Difference) bool) {
		for d := range jsonvalue.Differences(c.before, c.after) {
			_, isMissing := d.New.(jsonvalue.Absent)
			if isMissing && c.afterCut {
				continue
			}
			if !yield(d) {
				return
			}
		}
	}
}

// Lines yields a line with - for the old value of each difference, and one with + for the new value.
func (c Comparison) Lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		side := func(sign string, path []any, value any) bool {
			_, isMissing := value.(jsonvalue.Absent)
			return isMissing || yield(sign+" "+c.Format.Path(path)+": "+jsonvalue.Compact(value))
		}
		for d := range c.Differences() {
			if !side("-", d.Path, d.Old) || !side("+", d.Path, d.New) {
				return
			}
		}
	}
}
