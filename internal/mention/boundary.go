package mention

import (
	"regexp"
	"strings"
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
	// endsInMailbox matches the start of a longer mail address, such as "mary." before "ann@example.com".
	endsInMailbox = regexp.MustCompile(`[\pL\d]\.$`)
)

// standsAlone reports whether the value is a mention between two texts, and not a part of another word or number.
func (m Matcher) standsAlone(before, after string) bool {
	before = before[max(0, len(before)-contextBytes):]
	first, _ := utf8.DecodeRuneInString(m.value)
	last, _ := utf8.DecodeLastRuneInString(m.value)
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	switch {
	case isWord(first) && isWord(previous) && !endsInEscape.MatchString(before):
		return false
	case isWord(last) && isWord(next):
		return false
	case previous == '[' && next == ']' && strings.EqualFold("["+m.value+"]", Placeholder):
		return false
	case m.IsNumber() && (endsInOwnID.MatchString(before) || endsInNumber.MatchString(before) || startsAsDecimal.MatchString(after)):
		return false
	case strings.Contains(m.value, "@") && endsInMailbox.MatchString(before):
		return false
	}
	return m.label == nil || m.label.MatchString(before)
}

// isWord reports whether a character continues a word. Those of scripts without spaces between words do not.
func isWord(r rune) bool {
	hasNoSpaces := unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
	return !hasNoSpaces && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
