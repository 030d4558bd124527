// Package mention finds a person's value, such as a customer number or a mail address, in texts, and replaces it.
//
// A mention is the value as a whole word, in any letter case, plain or escaped as in a URL, JSON or a Go string.
// It is certain unless the value may belong to something else there: see [Matcher.IsAmbiguous] and [Matcher.Possible].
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

// A Matcher finds the mentions of one value. It takes only the certain ones, unless it is widened.
type Matcher struct {
	value     string
	spellings []string
	pattern   *regexp.Regexp
	// label matches the end of a text that says that a value of the field follows.
	label *regexp.Regexp
	// others are longer values and names that contain the value. isName says that one of them equals it.
	others []otherValue
	isName bool
	// wide says that it takes the value wherever it is a whole word.
	wide bool
}

// New returns the matcher for a value of a field. It also finds the other spellings. None may be empty.
func New(field, value string, otherSpellings ...string) Matcher {
	m := Matcher{value: value, spellings: append([]string{value}, otherSpellings...)}
	var patterns []string
	for _, spelling := range m.spellings {
		patterns = append(patterns, patternOf(spelling))
	}
	m.pattern = regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
	names := regexp.QuoteMeta(field) + `|key|q|search|term|contains|about`
	m.label = regexp.MustCompile(`(?i)(^|[^\pL\d_])(` + names + `)( for| is)?(\s|%20)*([=:"'“\\]|%3D|%22)([\s=:"'“\\]|%22|%20)*$`)
	return m
}

// Except returns a matcher that never takes the value inside one of the others, such as other people's values.
// One that equals the value is a name of something else, and makes the value ambiguous.
func (m Matcher) Except(others ...string) Matcher {
	m.others = slices.Clone(m.others)
	for _, other := range others {
		if strings.EqualFold(other, m.value) {
			m.isName = true
		} else {
			m.others = append(m.others, newOtherValue(other))
		}
	}
	return m
}

// Possible returns a matcher that also takes the occurrences that may be about someone else, such as C-12 in C-12-B.
// A short value or a name is not widened, because most of its occurrences are certain to be something else.
func (m Matcher) Possible() Matcher {
	if !m.IsShort() && !m.isName {
		return m.Anywhere()
	}
	return m
}

// Anywhere returns a matcher that takes the value wherever it is a whole word. It is for texts that are known to be about the person.
func (m Matcher) Anywhere() Matcher {
	m.wide = true
	return m
}

// IsAmbiguous reports whether the value also occurs as a count, an id, a name or a word of Sluice's own texts.
// Such a value is a certain mention only directly after a label: the field's name, or a word such as "key".
func (m Matcher) IsAmbiguous() bool { return m.IsShort() || m.isName || m.isPlainWord() }

// IsName reports whether the value is also the name of something else. See [Matcher.Except].
func (m Matcher) IsName() bool { return m.isName }

// IsAddress reports whether the value is a mail address, which means the same person in any text.
func (m Matcher) IsAddress() bool { return strings.Contains(m.value, "@") && !m.IsAmbiguous() }

func (m Matcher) isPlainWord() bool {
	return !strings.ContainsFunc(m.value, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) })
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
		if m.isMention(text, start, end) {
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
