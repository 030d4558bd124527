// Package charset converts between UTF-8 and other charsets. It never guesses a
// charset, and never replaces a character without an error.
package charset

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Charset is a way to write text as bytes. The zero value is UTF-8.
type Charset struct {
	name     string
	encoding encoding.Encoding
	// needsMark is true for UTF-16 without a stated byte order.
	needsMark bool
}

const utf8Mark = "\uFEFF"

var (
	utf16LE = Charset{name: "UTF-16LE", encoding: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	utf16BE = Charset{name: "UTF-16BE", encoding: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
)

// commonSpellings turns the usual names that IANA does not list into those that it does.
var commonSpellings = strings.NewReplacer(
	"utf8", "utf-8", "utf16", "utf-16", "cp125", "windows-125", "iso8859", "iso-8859", "8859_", "8859-", "latin-", "latin", "us-ascii", "us-ascii", "ascii", "us-ascii")

// Lookup returns the charset that has an IANA name, in any letter case. The empty name is UTF-8.
func Lookup(name string) (Charset, error) {
	if name == "" {
		return Charset{}, nil
	}
	found, _ := ianaindex.IANA.Encoding(commonSpellings.Replace(strings.ToLower(name)))
	if found == nil {
		return Charset{}, fmt.Errorf("the charset %.40q is not known; write a name such as UTF-8, windows-1252, ISO-8859-1 or UTF-16LE", name)
	}
	canonical, err := ianaindex.MIME.Name(found)
	switch canonical {
	case "UTF-8":
		return Charset{}, nil
	case "UTF-16":
		return Charset{name: canonical, encoding: utf16LE.encoding, needsMark: true}, nil
	}
	return Charset{name: canonical, encoding: found}, err
}

// OfMark returns the charset that a byte order mark at the start of a body names.
func OfMark(body []byte) (c Charset, found bool) {
	switch {
	case bytes.HasPrefix(body, []byte("\xff\xfe")):
		return utf16LE, true
	case bytes.HasPrefix(body, []byte("\xfe\xff")):
		return utf16BE, true
	}
	return Charset{}, bytes.HasPrefix(body, []byte(utf8Mark))
}

// String returns the charset's preferred name.
func (c Charset) String() string {
	if c.IsUTF8() {
		return "UTF-8"
	}
	return c.name
}

// IsUTF8 reports whether c is UTF-8.
func (c Charset) IsUTF8() bool { return c.encoding == nil }

// Decode returns a body as UTF-8, without a byte order mark. The result may share the body's memory.
// Except in UTF-8, a NUL counts as invalid. With an [*InvalidError] it returns the text before the invalid bytes.
func (c Charset) Decode(body []byte) ([]byte, error) {
	if c.IsUTF8() && utf8.Valid(body) {
		return trimMarks(body), nil
	}
	text, _, err := transform.Bytes(c.newDecoder(), body)
	return text, err
}

// trimMarks removes every leading mark, because some programs add a second one to text that already has one.
func trimMarks(text []byte) []byte {
	for bytes.HasPrefix(text, []byte(utf8Mark)) {
		text = text[len(utf8Mark):]
	}
	return text
}

// Mark returns the byte order mark that must begin a text in this charset. It is empty for all but UTF-16.
func (c Charset) Mark() []byte {
	if c.needsMark {
		return []byte("\xff\xfe")
	}
	return nil
}

// Encode converts UTF-8 to the charset, and adds no [Charset.Mark]. It fails at a character that the charset lacks.
func (c Charset) Encode(text []byte) ([]byte, error) {
	if c.IsUTF8() {
		return text, nil
	}
	encoded, done, err := transform.Bytes(c.encoding.NewEncoder(), text)
	if err == nil {
		return encoded, nil
	}
	var at position
	at.advance(text[:done])
	r, _ := utf8.DecodeRune(text[done:])
	return nil, fmt.Errorf("%s: %s has no character %#U; change the text, or set another charset", at, c, r)
}

// decoding returns the encoding to read with. Like browsers, it reads ISO-8859-1 as windows-1252. The two differ only
// in control codes that text does not use, and many programs write a euro sign or curly quotes there.
func (c Charset) decoding() encoding.Encoding {
	if c.encoding == charmap.ISO8859_1 {
		return charmap.Windows1252
	}
	return c.encoding
}

// ExtendsASCII reports whether each ASCII byte always stands for that character.
func (c Charset) ExtendsASCII() bool {
	table, isSingleByte := c.encoding.(*charmap.Charmap)
	return c.IsUTF8() || c.name == "US-ASCII" || (isSingleByte && table.DecodeByte('A') == 'A')
}

// ReadsLike reports whether the same bytes give the same text in both charsets.
func (c Charset) ReadsLike(other Charset) bool {
	return c.String() == other.String() || c.decoding() == other.decoding()
}
