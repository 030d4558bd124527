// Package jsonvalue parses, prints and compares JSON by value. Spacing, the
// order of an object's members and the spelling of a number do not matter.
//
// A value is nil, a bool, a string, a [json.Number], a []any or a
// map[string]any. A number keeps all of its digits.
package jsonvalue

import (
	"encoding/json"
	"strings"
)

// MaxDepth is the deepest nesting that [Parse] reads, which is also the limit of encoding/json.
const MaxDepth = 10_000

// Parse returns the value of text. It reports false unless text is exactly one JSON value.
func Parse(text []byte) (value any, ok bool) {
	value, err := ParseWithin(text, MaxDepth)
	return value, err == nil
}

// Compact prints a value from [Parse] on one line, with members sorted by name.
func Compact(value any) string {
	return strings.TrimSuffix(encode(value, ""), "\n")
}

// Indented prints a value from [Parse] with a line for each member and element. It ends with a line break.
func Indented(value any) string {
	return encode(value, "  ")
}

func encode(value any, indent string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // a value from Parse always encodes
	return out.String()
}
