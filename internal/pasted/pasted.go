// Package pasted matches text that a person has copied from a page, where its spaces may have changed.
package pasted

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxPatternBytes limits the cost of a match. A longer text must occur exactly.
	maxPatternBytes = 8 << 10
	// punctuation is what a formatter of JSON or XML puts spaces beside.
	punctuation = "{}[]:,<>"

	spaceClass   = `[\s\pZ\p{Cf}\x{85}\v]`
	nonWordClass = `[^\pL\pN]`
)

// isSpace includes non-breaking spaces, and invisible marks such as those for the direction of text.
func isSpace(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// Trim removes the spaces and invisible marks around a text.
func Trim(text string) string { return strings.TrimFunc(text, isSpace) }

// Words splits a text at its spaces and invisible marks.
func Words(text string) []string { return strings.FieldsFunc(text, isSpace) }

// Pattern returns an expression that finds text, however it is spaced:
//
//   - Spaces between two words match any run of spaces and line ends.
//   - Spaces beside the punctuation of JSON and XML may also be missing.
//   - Spaces at an end match the end of a word, so "id=12 " does not find "id=123".
//
// It returns nil for a text that is blank, very long or not UTF-8. Such a text can only be found exactly.
func Pattern(text string, ignoreCase bool) *regexp.Regexp {
	words := Words(text)
	if len(words) == 0 || len(text) > maxPatternBytes || !utf8.ValidString(text) {
		return nil
	}
	var pattern strings.Builder
	if ignoreCase {
		pattern.WriteString(`(?i)`)
	}
	trimmed := Trim(text)
	first, _ := utf8.DecodeRuneInString(trimmed)
	if !strings.HasPrefix(text, trimmed) && inWord(first) {
		pattern.WriteString(`(?:^|` + nonWordClass + `)`)
	}
	for i, word := range words {
		if i > 0 {
			pattern.WriteString(gapBetween(words[i-1], word))
		}
		pattern.WriteString(regexp.QuoteMeta(word))
	}
	last, _ := utf8.DecodeLastRuneInString(trimmed)
	if !strings.HasSuffix(text, trimmed) && inWord(last) {
		pattern.WriteString(`(?:$|` + nonWordClass + `)`)
	}
	return regexp.MustCompile(pattern.String())
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

func gapBetween(before, after string) string {
	if strings.ContainsAny(before[len(before)-1:]+after[:1], punctuation) {
		return spaceClass + `*`
	}
	return spaceClass + `+`
}
