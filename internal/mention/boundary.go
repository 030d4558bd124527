package mention

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// contextBytes is how much of the text before a possible mention is examined.
const contextBytes = 200

var (
	// endsInEscape matches a text that ends in an escaped separator, such as %3D or \n.
	endsInEscape = regexp.MustCompile(`(%(25)*[0-7][0-9A-Fa-f]|\\[nrt]|\\u00[0-7][0-9A-Fa-f]|\\x[0-7][0-9A-Fa-f])$`)
	// endsInOwnID matches a text after which a number is one of Sluice's ids.
	endsInOwnID = regexp.MustCompile(`(?i)(^|[^\pL_])(messages?|jobs?|erasures?)[ /=]$`)
	// These match a number that goes on, as in an IP address or a decimal.
	endsInNumber    = regexp.MustCompile(`\d\.$`)
	startsAsDecimal = regexp.MustCompile(`^\.\d`)
	// These match the rest of a longer address or id, such as "mary-" before "ann@example.com" or "-B" after "C-12".
	endsJoined   = regexp.MustCompile(`(?i)[\pL\d]([-_.+'’]|%(25)*(27|2b)|\\+u(0027|002b|2019))$`)
	startsJoined = regexp.MustCompile(`(?i)^([-_.+@]|%(25)*(2b|40)|\\+u(002b|0040))[\pL\d]`)
	// startsWithWord matches the rest of a longer name, such as " Lee" after "Anna".
	startsWithWord = regexp.MustCompile(`^( |%20)\pL`)
)

// isMention reports whether the value at text[start:end] is one that the matcher takes.
func (m Matcher) isMention(text string, start, end int) bool {
	before, after := surroundings(text, start, end)
	switch {
	case !isWhole(m.value, before, after):
		return false
	case strings.HasSuffix(before, "[") && strings.HasPrefix(after, "]") && strings.EqualFold("["+m.value+"]", Placeholder):
		return false
	case m.IsNumber() && (endsInOwnID.MatchString(before) || endsInNumber.MatchString(before) || startsAsDecimal.MatchString(after)):
		return false
	case !m.wide && !m.isCertain(before, after):
		return false
	}
	return !slices.ContainsFunc(m.others, func(other otherValue) bool { return other.covers(text, start, end) })
}

// isCertain reports whether the value can mean nothing else between two texts.
func (m Matcher) isCertain(before, after string) bool {
	switch {
	case endsJoined.MatchString(before), startsJoined.MatchString(after):
		return false
	case m.isPlainWord() && startsWithWord.MatchString(after):
		return false
	}
	return !m.IsAmbiguous() || m.label.MatchString(before)
}

func surroundings(text string, start, end int) (before, after string) {
	return text[max(0, start-contextBytes):start], text[end:min(len(text), end+contextBytes)]
}

// isWhole reports whether a value between two texts is not a part of another word.
func isWhole(value, before, after string) bool {
	first, _ := utf8.DecodeRuneInString(value)
	last, _ := utf8.DecodeLastRuneInString(value)
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	continuesBefore := isWord(first) && isWord(previous) && !endsInEscape.MatchString(before)
	continuesAfter := isWord(last) && isWord(next)
	return !continuesBefore && !continuesAfter
}

// maxEscapedBytes is how many bytes one byte of a value may take when it is escaped.
const maxEscapedBytes = 8

// An otherValue is a value or a name that is not the person's.
type otherValue struct {
	text    string
	pattern func() *regexp.Regexp
}

func newOtherValue(text string) otherValue {
	return otherValue{text, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)` + patternOf(text)) })}
}

// covers reports whether text[start:end] is a part of the other value.
func (o otherValue) covers(text string, start, end int) bool {
	margin := maxEscapedBytes * len(o.text)
	from := max(0, start-margin)
	for _, found := range o.pattern().FindAllStringIndex(text[from:min(len(text), end+margin)], -1) {
		otherStart, otherEnd := from+found[0], from+found[1]
		before, after := surroundings(text, otherStart, otherEnd)
		if otherStart <= start && end <= otherEnd && isWhole(o.text, before, after) {
			return true
		}
	}
	return false
}

// isWord reports whether a character continues a word. Those of scripts without spaces between words do not.
func isWord(r rune) bool {
	hasNoSpaces := unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
	return !hasNoSpaces && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
