// Package plaintext reads a body as text, the same way for every device.
package plaintext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Unmarked returns a body that has a byte order mark as UTF-8 without one, and any other as it is.
func Unmarked(body []byte) []byte {
	if len(body) == 0 || body[0] < 0xEF { // no mark begins so, and the library would copy the body
		return body
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return body
	}
	// A program that adds a mark to text that has one leaves two.
	return bytes.TrimLeft(text, "\uFEFF")
}

// Check names the first line that is not text, given a body and what [Unmarked] made of it.
func Check(body, text []byte) error {
	bad := bytes.IndexByte(text, 0)
	if bad < 0 && !utf8.Valid(body) {
		// This finds invalid UTF-8, and also what the library puts for invalid UTF-16.
		bad = bytes.IndexRune(text, utf8.RuneError)
	}
	if bad < 0 {
		return nil
	}
	return fmt.Errorf("line %d: these bytes are not text in UTF-8, or in UTF-16 with a byte order mark; save the file as UTF-8", LineOf(text, bad))
}

// String returns a body's text, or its bytes as they are if it is not text.
func String(body []byte) string {
	if text := Unmarked(body); bytes.Equal(text, body) || Check(body, text) == nil {
		return string(text)
	}
	return string(body)
}

// BrokenJSON says where a body that begins as an array or an object stops being JSON, if it does.
func BrokenJSON(body []byte) error {
	text := Unmarked(body)
	if start := bytes.TrimLeft(text, " \t\r\n\x00"); len(start) == 0 || start[0] != '[' && start[0] != '{' {
		return nil
	}
	if err := Check(body, text); err != nil {
		return err
	}
	fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{})))
	if !ok {
		return nil
	}
	at := max(0, int(fault.Offset)-1)
	before := text[bytes.LastIndexByte(text[:at], '\n')+1 : at]
	return fmt.Errorf("line %d, character %d: the body is not valid JSON: %w", LineOf(text, at), utf8.RuneCount(before)+1, fault)
}

// LineOf returns the line, from 1, on which an offset stands.
func LineOf(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
