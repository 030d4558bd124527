package cases

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

// What a failure shows is cut to this many lines, of this many bytes each.
const (
	maxDiffLines = 100
	maxLineBytes = 500
)

// textDiff returns how got differs from want, or "" if it does not.
func textDiff(want, got string) string {
	if want == got {
		return ""
	}
	lines := strings.Split(strings.TrimSuffix(udiff.Unified("expected", "actual", want, got), "\n"), "\n")
	if len(lines) > maxDiffLines {
		lines = append(lines[:maxDiffLines], "…")
	}
	cut := false
	for i, line := range lines {
		lines[i], cut = visible(line), cut || len(line) > maxLineBytes
	}
	if cut {
		lines = append(lines, firstDifference(want, got)...)
	}
	return strings.Join(lines, "\n")
}

// firstDifference shows the place where two texts part, which a line that is cut may not reach.
func firstDifference(want, got string) []string {
	const around = 40
	at := 0
	for at < min(len(want), len(got)) && want[at] == got[at] {
		at++
	}
	near := func(text string) string { return visible(text[max(0, at-around):min(len(text), at+around)]) }
	return []string{"around the first difference:", "-" + near(want), "+" + near(got)}
}

// jsonDiff is [textDiff] for values, whatever their spacing and their order of keys.
func jsonDiff(want, got []byte) string {
	wanted, wantOK := parseJSON(want)
	actual, gotOK := parseJSON(got)
	switch {
	case !gotOK && wantOK:
		return "it is not JSON\n" + textDiff(string(want)+"\n", string(got)+"\n")
	case !gotOK || !wantOK: // a masked secret stands in place of a number
		return textDiff(string(want), string(got))
	case sameJSON(wanted, actual):
		return ""
	}
	return textDiff(indented(wanted), indented(actual))
}

func parseJSON(text []byte) (value any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	ok = json.Valid(text) && decoder.Decode(&value) == nil
	return value, ok
}

func indented(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // It came from JSON.
	return out.String()
}

func sameJSON(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameJSON)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameJSON)
	case json.Number:
		b, ok := b.(json.Number)
		return ok && (a == b || scientific(a) == scientific(b))
	}
	return a == b
}

// scientific spells equal numbers alike. It loses no digit, and never raises ten to a power.
func scientific(n json.Number) string {
	unsigned, negative := strings.CutPrefix(strings.ToLower(n.String()), "-")
	mantissa, power, _ := strings.Cut(unsigned, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	exponent := big.NewInt(int64(len(whole) - len(digits)))
	if given, ok := new(big.Int).SetString(power, 10); ok {
		exponent.Add(exponent, given)
	}
	if digits = strings.TrimLeft(digits, "0"); negative {
		digits = "-" + digits
	}
	return digits + "e" + exponent.String()
}

// visible makes one short line of text, with escapes for all that a terminal would hide or obey.
func visible(text string) string {
	var out strings.Builder
	for text != "" && out.Len() < maxLineBytes {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsPrint(r) && r != utf8.RuneError {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	if text != "" {
		out.WriteString("…")
	}
	return out.String()
}
