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

// DecodeBOM converts a body that has a byte order mark to UTF-8 without one. It returns any other body unchanged.
func DecodeBOM(body []byte) []byte {
	if len(body) == 0 || body[0] < 0xEF { // there is no mark, so avoid the library's copy
		return body
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return body
	}
	// Some programs add a second mark to text that already has one.
	return bytes.TrimLeft(text, "\uFEFF")
}

// Check returns an error that names the first line which is not text, or nil. text is the result of [DecodeBOM] for body.
func Check(body, text []byte) error {
	bad := bytes.IndexByte(text, 0)
	if bad < 0 && !utf8.Valid(body) {
		// This finds invalid UTF-8, and the replacement character that the library writes for invalid UTF-16.
		bad = bytes.IndexRune(text, utf8.RuneError)
	}
	if bad < 0 {
		return nil
	}
	return fmt.Errorf("line %d: these bytes are not text in UTF-8, or in UTF-16 with a byte order mark; save the file as UTF-8", LineOf(text, bad))
}

// String returns a body's text, or its bytes as they are if it is not text.
func String(body []byte) string {
	text := DecodeBOM(body)
	if bytes.Equal(text, body) || Check(body, text) == nil {
		return string(text)
	}
	return string(body)
}

// JSONSyntaxError returns an error with the position of the syntax error, for a body that
// begins like an array or an object but is not valid JSON. Otherwise it returns nil.
func JSONSyntaxError(body []byte) error {
	text := DecodeBOM(body)
	start := bytes.TrimLeft(text, " \t\r\n\x00")
	if len(start) == 0 || (start[0] != '[' && start[0] != '{') {
		return nil
	}
	if err := Check(body, text); err != nil {
		return err
	}
	syntaxErr, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{})))
	if !ok {
		return nil
	}
	at := max(0, int(syntaxErr.Offset)-1)
	before := text[bytes.LastIndexByte(text[:at], '\n')+1 : at]
	return fmt.Errorf("line %d, character %d: the body is not valid JSON: %w", LineOf(text, at), utf8.RuneCount(before)+1, syntaxErr)
}

// LineOf returns the number of the line that contains offset, counted from 1.
func LineOf(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
