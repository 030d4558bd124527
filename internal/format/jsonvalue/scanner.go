package jsonvalue

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// A scanner reads the tokens of JSON. After a method has failed, its position is of no further use,
// except where that method says otherwise.
type scanner struct {
	text []byte
	at   int
}

// peek returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

func (s *scanner) skipSpace() {
	for isSpace(s.peek()) {
		s.at++
	}
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r') }

// accept passes c if it is next. Otherwise it does not move.
func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// punctuation passes any white space, and then c if it is next.
func (s *scanner) punctuation(c byte) bool {
	s.skipSpace()
	return s.accept(c)
}

func (s *scanner) word(word string) bool {
	found := bytes.HasPrefix(s.text[s.at:], []byte(word))
	s.at += len(word)
	return found
}

func (s *scanner) number() ([]byte, bool) {
	start := s.at
	s.accept('-')
	if !s.accept('0') && !s.digits() {
		return nil, false
	}
	if s.accept('.') && !s.digits() {
		return nil, false
	}
	if s.accept('e') || s.accept('E') {
		if !s.accept('+') {
			s.accept('-')
		}
		if !s.digits() {
			return nil, false
		}
	}
	return s.text[start:s.at], true
}

// digits passes any digits, and reports whether there was one.
func (s *scanner) digits() bool {
	start := s.at
	for s.peek()-'0' <= 9 {
		s.at++
	}
	return s.at > start
}

// string reads a string, and returns its text. That may be a part of s.text.
func (s *scanner) string() ([]byte, bool) {
	if s.peek() != '"' {
		return nil, false
	}
	start := s.at
	escaped := false
	var allBits byte
	for i := start + 1; i < len(s.text); i++ {
		c := s.text[i]
		allBits |= c
		switch {
		case c == '"':
			s.at = i + 1
			content := s.text[start+1 : i]
			if escaped || (allBits >= utf8.RuneSelf && !utf8.Valid(content)) {
				return unquote(s.text[start:s.at])
			}
			return content, true
		case c == '\\':
			escaped = true
			i++
		case c < ' ':
			return nil, false
		}
	}
	return nil, false
}

// unquote returns the text of a string that has escapes or invalid bytes.
func unquote(quoted []byte) ([]byte, bool) {
	var text string
	err := json.Unmarshal(quoted, &text)
	return []byte(text), err == nil
}

// Respell returns valid JSON without its white space. quote writes each string that has escapes.
func Respell(text []byte, quote func(text string) string) string {
	out := make([]byte, 0, len(text))
	s := scanner{text: text}
	for s.at < len(text) {
		start := s.at
		if text[start] != '"' {
			if !isSpace(text[start]) {
				out = append(out, text[start])
			}
			s.at++
			continue
		}
		content, _ := s.string()
		quoted := text[start:s.at]
		if bytes.IndexByte(quoted, '\\') >= 0 {
			out = append(out, quote(string(content))...)
		} else {
			out = append(out, quoted...)
		}
	}
	return string(out)
}
