package split

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice-engine/sluice/devices"
)

// decode returns a body as UTF-8 with no byte order mark.
func decode(body []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return nil, devices.Permanent(err)
	}
	bad := bytes.IndexByte(text, 0)
	if bad < 0 && !utf8.Valid(body) {
		// This finds invalid UTF-8, and also what the library puts for invalid UTF-16.
		bad = bytes.IndexRune(text, utf8.RuneError)
	}
	if bad >= 0 {
		return nil, faultAt(lineOf(text, bad), "these bytes are not text in UTF-8, or in UTF-16 with a byte order mark; save the file as UTF-8")
	}
	// A program that adds a mark to text that has one leaves two.
	return bytes.TrimLeft(text, "\uFEFF"), nil
}

// withLineFeeds mends text whose lines all end in a carriage return alone,
// or in two before the line feed, as when a program on Windows converts CRLF again.
func withLineFeeds(text []byte) []byte {
	if bytes.IndexByte(text, '\n') >= 0 {
		return bytes.ReplaceAll(text, []byte("\r\r\n"), []byte("\n"))
	}
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}

func lineOf(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

func faultAt(line int, format string, args ...any) error {
	return devices.Permanent(fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...)))
}
