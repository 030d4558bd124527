package numfmt

import (
	"slices"
	"strconv"
	"strings"
)

// joinSubseconds makes one token of the point and the zeros after seconds.
func (s *section) joinSubseconds() {
	for i := 1; i+1 < len(s.tokens); i++ {
		if !s.tokens[i-1].isUnit('s') || s.tokens[i].text != "." && s.tokens[i].text != "," {
			continue
		}
		text := s.tokens[i].text
		end := i + 1
		for ; end < len(s.tokens) && s.tokens[end] == (token{digit, "0"}); end++ {
			text += "0"
		}
		if end > i+1 {
			s.tokens = slices.Replace(s.tokens, i, end, token{subsecond, text})
		}
	}
}

func (t token) isUnit(letter byte) bool {
	return (t.kind == datePart || t.kind == elapsed) && t.letter() == letter
}

func (s *section) hasUnit(letters string) bool {
	return slices.ContainsFunc(s.tokens, func(t token) bool { return t.kind == datePart && strings.IndexByte(letters, t.letter()) >= 0 })
}

// finishDate tells minutes from months, and changes to ISO 8601 if the text would depend on the locale.
func (s *section) finishDate() {
	var units []*token
	for i, t := range s.tokens {
		if t.kind == datePart || t.kind == elapsed {
			units = append(units, &s.tokens[i])
		}
	}
	for i, t := range units {
		followsHours := i > 0 && units[i-1].isUnit('h')
		precedesSeconds := i+1 < len(units) && units[i+1].isUnit('s')
		if t.kind == datePart && t.letter() == 'm' && len(t.text) <= 2 && (followsHours || precedesSeconds) {
			t.kind = minutes
		}
	}
	if s.dependsOnLocale() {
		s.tokens = Parse(s.isoCode()).sections[0].tokens
	}
}

// dependsOnLocale reports whether the section uses the reader's settings, another calendar or another language.
func (s *section) dependsOnLocale() bool {
	if slices.Contains([]string{"f800", "f400", "x-sysdate", "x-systime"}, s.locale) || s.hasUnit("egba") {
		return true
	}
	name, options, _ := strings.Cut(s.locale, ",")
	isEnglish := name == "" || name == "en" || strings.HasPrefix(name, "en-")
	calendar, _ := strconv.ParseUint(options, 16, 32)
	// A numeric locale has the language in its lowest ten bits, and the calendar in its third byte.
	if id, err := strconv.ParseUint(name, 16, 32); err == nil && len(name) > 2 {
		const english = 9
		isEnglish = id&0x3FF == english
		calendar = id >> 16
	}
	const lastGregorian = 2
	hasNames := slices.ContainsFunc(s.tokens, func(t token) bool {
		return (t.isUnit('m') || t.isUnit('d')) && len(t.text) > 2
	})
	return calendar&0xFF > lastGregorian || hasNames && !isEnglish
}

func (s *section) isoCode() string {
	var parts []string
	if s.hasUnit("ymdegba") {
		parts = append(parts, isoDate)
	}
	if s.hasUnit("s") {
		parts = append(parts, isoSeconds)
	} else if s.hasUnit("h") || len(parts) == 0 {
		parts = append(parts, isoMinutes)
	}
	return strings.Join(parts, " ")
}
