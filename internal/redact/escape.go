package redact

import (
	"bytes"
	"html"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// An escape is one way to decode the start of a text: its first size bytes mean value, which is a character or a byte.
type escape struct {
	value rune
	size  int
}

const (
	// maxDepth is how many times a text may have been escaped, as when JSON is inside a JSON string.
	maxDepth = 3
	// maxEntity is the length of the longest HTML entity that is read, without its & and its semicolon.
	maxEntity = 10
)

// escapeStarts are the bytes with which an escape begins.
const escapeStarts = `\%&+`

func startsEscape(c byte) bool { return c == '\\' || c == '%' || c == '&' || c == '+' }

// appendEscapes appends every escape that text could begin with. text must not be empty.
func appendEscapes(found []escape, text []byte) []escape {
	switch text[0] {
	case '+':
		return append(found, escape{' ', 1})
	case '%':
		return appendPercent(found, text)
	case '&':
		return appendEntity(found, text)
	case '\\':
		return appendBackslash(found, text)
	}
	return found
}

// appendPercent reads %2F, and %252F for a text that was escaped twice.
func appendPercent(found []escape, text []byte) []escape {
	for depth := range maxDepth {
		start := 1 + 2*depth
		value, ok := hexadecimal(text[start:], 2)
		if !ok {
			break
		}
		found = append(found, escape{value, start + 2})
		if value != '%' {
			break
		}
	}
	return found
}

// appendEntity reads the entities of HTML and XML, such as &lt; &#47; and &amp;lt;.
func appendEntity(found []escape, text []byte) []escape {
	start := 1
	for range maxDepth {
		name, _, ok := bytes.Cut(text[start:min(len(text), start+maxEntity+1)], []byte(";"))
		if !ok {
			break
		}
		decoded := html.UnescapeString("&" + string(name) + ";")
		value, size := utf8.DecodeRuneInString(decoded)
		if size != len(decoded) {
			break
		}
		start += len(name) + 1
		found = append(found, escape{value, start})
		if value != '&' {
			break
		}
	}
	return found
}

// appendBackslash reads the escapes of JSON and of quoted strings. Each further escaping doubles the backslashes.
func appendBackslash(found []escape, text []byte) []escape {
	run := countBackslashes(text)
	for size := 2; size <= run; size *= 2 {
		found = append(found, escape{'\\', size})
	}
	value, size := afterBackslash(text[run:])
	if size == 0 {
		return found
	}
	size += run
	if utf16.IsSurrogate(value) {
		size += countBackslashes(text[size:])
		low, lowSize := afterBackslash(text[size:])
		value = utf16.DecodeRune(value, low)
		size += lowSize
	}
	return append(found, escape{value, size})
}

func countBackslashes(text []byte) int {
	text = text[:min(len(text), 1<<maxDepth)]
	return len(text) - len(bytes.TrimLeft(text, `\`))
}

// afterBackslash decodes what follows a backslash. The size is 0 if that is not an escape.
func afterBackslash(text []byte) (value rune, size int) {
	if len(text) == 0 {
		return 0, 0
	}
	if i := strings.IndexByte(`abfnrtv/"'`, text[0]); i >= 0 {
		return rune("\a\b\f\n\r\t\v/\"'"[i]), 1
	}
	var digits int
	switch text[0] {
	case 'x':
		digits = 2
	case 'u':
		digits = 4
	case 'U':
		digits = 8
	default:
		return 0, 0
	}
	value, ok := hexadecimal(text[1:], digits)
	if !ok {
		return 0, 0
	}
	return value, 1 + digits
}

// hexadecimal parses a number with the given count of hex digits, in either letter case.
func hexadecimal(text []byte, digits int) (rune, bool) {
	if len(text) < digits {
		return 0, false
	}
	value, err := strconv.ParseUint(string(text[:digits]), 16, 31)
	return rune(value), err == nil
}
