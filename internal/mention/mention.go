// Package mention finds a person's value, such as a customer number or a mail address, in texts, and replaces it.
//
// A mention is the value as a whole word, in any letter case, plain or escaped as in a URL, JSON or a Go string.
package mention

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Placeholder replaces each mention.
const Placeholder = "[erased]"

// A value is short if it has fewer bytes than minText, or is a number with fewer digits than minNumber.
const (
	minText   = 4
	minNumber = 6
)

// A Matcher finds the mentions of one value.
type Matcher struct {
	value     string
	spellings []string
	pattern   *regexp.Regexp
	// label matches the end of a text that says that a value of the field follows. It is nil if any text may precede.
	label *regexp.Regexp
}

// New returns the matcher for a value of a field. It also finds the other spellings. None may be empty.
//
// A short value such as 12 also occurs as a count or an id. So it is a mention
// only directly after the field's name, or a word such as "key" or "search".
func New(field, value string, otherSpellings ...string) Matcher {
	m := Matcher{value: value, spellings: append([]string{value}, otherSpellings...)}
	var patterns []string
	for _, spelling := range m.spellings {
		patterns = append(patterns, patternOf(spelling))
	}
	m.pattern = regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
	if m.IsShort() {
		names := regexp.QuoteMeta(field) + `|key|q|search|term|contains|about`
		m.label = regexp.MustCompile(`(?i)(^|[^\pL\d_])(` + names + `)( for| is)?([\s=:"'“\\]|%3D|%22|%20)+$`)
	}
	return m
}

// Unlabelled returns a matcher that needs no label before a short value. It is for texts that are known to be about the person.
func (m Matcher) Unlabelled() Matcher {
	m.label = nil
	return m
}

// IsShort reports whether the value is so short that it occurs in unrelated texts by chance.
func (m Matcher) IsShort() bool {
	return len(m.value) < minText || (m.IsNumber() && len(m.value) < minNumber)
}

// IsNumber reports whether the value has only digits.
func (m Matcher) IsNumber() bool { return strings.Trim(m.value, "0123456789") == "" }

// LikePatterns returns patterns for SQL's LIKE. Every text with a mention matches one, once its ASCII letters are in lower case.
func (m Matcher) LikePatterns() (patterns []string) {
	for _, spelling := range m.spellings {
		words := strings.FieldsFunc(spelling, func(r rune) bool { return !isASCIIWord(r) })
		patterns = append(patterns, "%"+strings.ToLower(strings.Join(words, "%"))+"%")
	}
	return slices.Compact(patterns)
}

// In reports whether the text mentions the value.
func (m Matcher) In(text string) bool {
	start, _ := m.find(text, 0)
	return start >= 0
}

// Replace returns the text with [Placeholder] for each mention. name says what the text is, such as "key", and may be empty.
func (m Matcher) Replace(name, text string) string {
	from := len(name) + 1
	text = name + "=" + text
	var out strings.Builder
	for {
		start, end := m.find(text, from)
		if start < 0 {
			return out.String() + text[from:]
		}
		out.WriteString(text[from:start])
		out.WriteString(Placeholder)
		from = end
	}
}

// find returns the first mention that begins at the offset from or later. start is -1 if there is none.
func (m Matcher) find(text string, from int) (start, end int) {
	for from < len(text) {
		found := m.pattern.FindStringIndex(text[from:])
		if found == nil {
			break
		}
		start, end = from+found[0], from+found[1]
		if m.standsAlone(text[:start], text[end:]) {
			return start, end
		}
		from = start + 1
	}
	return -1, -1
}

// patternOf returns a regular expression for the value, in which each character may be escaped.
func patternOf(value string) string {
	var pattern strings.Builder
	for _, r := range value {
		if isASCIIWord(r) {
			pattern.WriteRune(r)
			continue
		}
		forms := escapedForms(r)
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			forms = append(forms, escapedForms(other)...)
		}
		pattern.WriteString(`(?:` + strings.Join(forms, "|") + `)`)
	}
	return pattern.String()
}

// escapedForms returns regular expressions for the ways to write a character. They allow for repeated escaping.
func escapedForms(r rune) []string {
	var inURL, inJSON string
	for _, b := range []byte(string(r)) {
		inURL += fmt.Sprintf(`%%(?:25)*%02x`, b)
	}
	for _, unit := range utf16.Encode([]rune{r}) {
		inJSON += fmt.Sprintf(`\\+u%04x`, unit)
	}
	forms := []string{inURL, inJSON}
	switch r {
	case ' ':
		return append(forms, ` `, `\+`, `%2b`)
	case '"', '\\', '/':
		return append(forms, `\\*`+regexp.QuoteMeta(string(r)))
	}
	return append(forms, regexp.QuoteMeta(string(r)))
}

func isASCIIWord(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
