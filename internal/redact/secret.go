package redact

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// A secret is found with any mix of its characters escaped, since encoders differ in which ones they escape.
type secret []byte

func (s secret) in(text []byte) bool {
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

// A match says that so many bytes of a text spell so many bytes of a secret.
type match struct{ text, secret int }

// lengthAt returns the length of the longest spelling of the secret with which the text begins, or 0.
func (s secret) lengthAt(text []byte) (length int) {
	// A character such as % may stand for itself or begin an escape, so several matches can be open.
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
			if char, size := utf8.DecodeRune(s[m.secret:]); e.value == char {
				open = insert(open, match{m.text + e.size, m.secret + size})
			}
		}
	}
	return length
}

// insert keeps the matches unique and in the order of the text, so that none is tried twice.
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
