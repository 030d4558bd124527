package jsonvalue

import (
	"encoding/json"
	"iter"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/redact"
)

// Absent takes the place of a member or an element that one of two values lacks.
type Absent struct{}

// A Difference is a location at which two values differ.
type Difference struct {
	// Path leads from the root to the location: a string for each member, and an int for each element.
	Path []any
	// Old and New are the values at the location. One of them may be [Absent].
	Old, New any
}

// Equal reports whether two values from [Parse] are the same. Strings must be identical.
func Equal(a, b any) bool {
	w := walker{
		sameText: func(a, b string) bool { return a == b },
		yield:    func(Difference) bool { return false },
	}
	return w.compare(nil, a, b)
}

// Differences yields the innermost differences between two values from [Parse],
// with members sorted by name. It compares strings with [TextsMatch].
func Differences(before, after any) iter.Seq[Difference] {
	return func(yield func(Difference) bool) {
		w := walker{sameText: TextsMatch, aligns: true, yield: yield}
		w.compare(nil, before, after)
	}
}

// A walker goes through two values side by side, and yields their differences.
// Its methods return false as soon as yield does.
type walker struct {
	sameText func(a, b string) bool
	// aligns is false if only the first difference matters.
	aligns bool
	yield  func(Difference) bool
}

func (w walker) compare(path []any, before, after any) bool {
	same := false
	switch a := before.(type) {
	case map[string]any:
		if b, ok := after.(map[string]any); ok {
			return w.compareObjects(path, a, b)
		}
	case []any:
		if b, ok := after.([]any); ok {
			return w.compareArrays(path, a, b)
		}
	case json.Number:
		b, ok := after.(json.Number)
		same = ok && sameNumber(a, b)
	case string:
		b, ok := after.(string)
		same = ok && w.sameText(a, b)
	default:
		same = before == after
	}
	if same {
		return true
	}
	return w.yield(Difference{Path: slices.Clone(path), Old: before, New: after})
}

func (w walker) compareObjects(path []any, before, after map[string]any) bool {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !w.compare(append(path, name), member(before, name), member(after, name)) {
			return false
		}
	}
	return true
}

// compareArrays leaves out the elements that both arrays end in. One inserted element then does not make all later ones differ.
func (w walker) compareArrays(path, before, after []any) bool {
	if w.aligns && len(before) != len(after) {
		shared := sharedStart(before, after)
		for min(len(before), len(after)) > shared && Equal(before[len(before)-1], after[len(after)-1]) {
			before = before[:len(before)-1]
			after = after[:len(after)-1]
		}
	}
	for i := range max(len(before), len(after)) {
		if !w.compare(append(path, i), element(before, i), element(after, i)) {
			return false
		}
	}
	return true
}

func sharedStart(a, b []any) (count int) {
	for count < min(len(a), len(b)) && Equal(a[count], b[count]) {
		count++
	}
	return count
}

func member(object map[string]any, name string) any {
	if value, ok := object[name]; ok {
		return value
	}
	return Absent{}
}

func element(array []any, i int) any {
	if i < len(array) {
		return array[i]
	}
	return Absent{}
}

// maxExponentLength bounds the work for one number, because the time to parse
// an exponent grows faster than its length. A number with a longer exponent is compared as written.
const maxExponentLength = 1000

func sameNumber(a, b json.Number) bool {
	return a == b || normalize(a) == normalize(b)
}

// normalize returns the same text for all spellings of a number: its significant
// digits and an exponent. It never computes a power of ten, so 1e999999999 is cheap.
func normalize(n json.Number) string {
	unsigned, negative := strings.CutPrefix(strings.ToLower(n.String()), "-")
	mantissa, power, _ := strings.Cut(unsigned, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	if len(power) > maxExponentLength {
		return n.String()
	}
	exponent := big.NewInt(int64(len(whole) - len(digits)))
	if written, ok := new(big.Int).SetString(power, 10); ok {
		exponent.Add(exponent, written)
	}
	digits = strings.TrimLeft(digits, "0")
	if negative {
		digits = "-" + digits
	}
	return digits + "e" + exponent.String()
}

// TextsMatch reports whether two texts are the same, if each [redact.Mask] in one of them matches any text in the other.
func TextsMatch(a, b string) bool {
	return a == b || matchesMasked(a, b) || matchesMasked(b, a)
}

func matchesMasked(masked, text string) bool {
	parts := strings.Split(masked, redact.Mask)
	last := len(parts) - 1
	if last == 0 {
		return false
	}
	rest, ok := strings.CutPrefix(text, parts[0])
	if !ok {
		return false
	}
	for _, part := range parts[1:last] {
		_, rest, ok = strings.Cut(rest, part)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[last])
}
