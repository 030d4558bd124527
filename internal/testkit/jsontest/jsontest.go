// Package jsontest generates JSON for property tests.
package jsontest

import (
	"strings"

	"pgregory.net/rapid"
)

// Text generates valid JSON with irregular spacing, unusual strings, repeated names, and the given numbers.
func Text(numbers ...string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string { return drawValue(t, numbers, 3) })
}

// Damaged generates the results of [Text] with one place changed. Most of them are invalid.
func Damaged(numbers ...string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		text := Text(numbers...).Draw(t, "text")
		from := rapid.IntRange(0, len(text)).Draw(t, "from")
		to := min(len(text), from+rapid.SampledFrom([]int{0, 1, len(text)}).Draw(t, "length"))
		inserted := pick(t, "", ",", ":", "[", "]", "{", "}", `"`, `\`, "0", "-", "+", ".", "e", "u", " ", "\n", "\x00", "\xff", "\f")
		return text[:from] + inserted + text[to:]
	})
}

func pick(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

func drawSpace(t *rapid.T) string { return pick(t, "", "", " ", "\r\n\t") }

func drawString(t *rapid.T) string {
	return `"` + pick(t, "a", "b", "s", `\u0061`, "ab", "aab", "abb", "", "0", "7", "10", "01", "4294967295", "__proto__", "toJSON", "length",
		"é 😀", "a text of more than sixteen bytes, é", `\"\\\/\b\f\n\r\t\u0000`, `\ud83d\ude00`, `\ud800`, `\udc00 x`, "\x7f\u2028<", `{[ ,:`) + `"`
}

func drawValue(t *rapid.T, numbers []string, depth int) string {
	kinds := []string{"object", "array", "object", "number", "string", "word"}
	if depth == 0 {
		kinds = kinds[3:]
	}
	var value string
	switch pick(t, kinds...) {
	case "object":
		value = "{" + drawList(t, func() string { return drawString(t) + drawSpace(t) + ":" + drawValue(t, numbers, depth-1) }) + "}"
	case "array":
		value = "[" + drawList(t, func() string { return drawValue(t, numbers, depth-1) }) + "]"
	case "number":
		value = pick(t, numbers...)
	case "string":
		value = drawString(t)
	default:
		value = pick(t, "true", "false", "null")
	}
	return drawSpace(t) + value + drawSpace(t)
}

func drawList(t *rapid.T, drawItem func() string) string {
	items := make([]string, rapid.IntRange(0, 4).Draw(t, "length"))
	for i := range items {
		items[i] = drawItem()
	}
	return drawSpace(t) + strings.Join(items, ","+drawSpace(t))
}
