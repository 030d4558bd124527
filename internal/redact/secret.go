package redact

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// A secret matches text in which any of its characters are escaped, because encoders differ in what they escape.
type secret []byte

func (s secret) occursIn(text []byte) bool {
	if bytes.Contains(text, s) {
		return true
	}
	if !hasEscapes(text) {
		return false
	}
	for i, c := range text {
		if (c == s[0] || startsEscape(c)) && s.lengthAt(text[i:]) > 0 {
			return true
		}
	}
	return false
}

func hasEscapes(text []byte) bool {
	for i := range len(escapeStarts) {
		if bytes.IndexByte(text, escapeStarts[i]) >= 0 {
			return true
		}
	}
	return false
}

// A match is a partial match: the first text bytes of a text decode to the first secret bytes of a secret.
type match struct{ text, secret int }

// lengthAt returns the length of the longest prefix of text that decodes to the secret, or 0.
func (s secret) lengthAt(text []byte) (length int) {
	// A character such as % may be literal or may begin an escape, so several partial matches can be open.
	open := make([]match, 1, 8)
	escapes := make([]escape, 0, maxDepth+1)
	for len(open) > 0 {
		m := open[0]
		open = append(open[:0], open[1:]...)
		if m.secret == len(s) {
			length = m.text
			continue
		}
		if m.text == len(text) {
			continue
		}
		if text[m.text] == s[m.secret] {
			open = insert(open, match{m.text + 1, m.secret + 1})
		}
		for _, e := range appendEscapes(escapes, text[m.text:]) {
			if e.value == rune(s[m.secret]) {
				open = insert(open, match{m.text + e.size, m.secret + 1})
			}
			char, size := utf8.DecodeRune(s[m.secret:])
			if e.value == char {
				open = insert(open, match{m.text + e.size, m.secret + size})
			}
		}
	}
	return length
}

// insert keeps the matches unique and sorted by their position in the text, so that none is tried twice.
func insert(open []match, m match) []match {
	if slices.Contains(open, m) {
		return open
	}
	open = append(open, m)
	for i := len(open) - 1; i > 0 && open[i-1].text > m.text; i-- {
		open[i-1], open[i] = open[i], open[i-1]
	}
	return open
}
