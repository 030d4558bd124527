package charset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

// An InvalidError says where bytes are not text in a charset.
type InvalidError struct {
	charset Charset
	at      position
	isNUL   bool
}

func (e *InvalidError) Error() string {
	if e.charset.needsMark {
		return "UTF-16 without a byte order mark can be read in two ways; set charset to UTF-16LE or UTF-16BE"
	}
	if e.isNUL {
		return fmt.Sprintf("%s: a NUL is not text; remove it, or set charset if this is UTF-16 without a byte order mark", e.at)
	}
	return fmt.Sprintf("%s: these bytes are not text in %s; set charset to the one that the sender uses, such as windows-1252 or UTF-16LE",
		e.at, e.charset)
}

// A position counts the lines and characters of UTF-8 text. A line ends in LF, CRLF or CR.
type position struct {
	lineFeeds, carriageReturns, characters int
}

func (p *position) advance(text []byte) {
	p.lineFeeds += bytes.Count(text, []byte("\n"))
	p.carriageReturns += bytes.Count(text, []byte("\r"))
	end := max(bytes.LastIndexByte(text, '\n'), bytes.LastIndexByte(text, '\r'))
	if end >= 0 {
		p.characters = 0
	}
	p.characters += utf8.RuneCount(text[end+1:])
}

// Write implements [io.Writer].
func (p *position) Write(text []byte) (int, error) {
	p.advance(text)
	return len(text), nil
}

func (p position) String() string {
	lines := p.lineFeeds
	if lines == 0 {
		lines = p.carriageReturns
	}
	return fmt.Sprintf("line %d, character %d", lines+1, p.characters+1)
}

// PositionAfter reads text to its end, and returns the position that follows it, such as "line 2, character 5".
func PositionAfter(text io.Reader) string {
	var at position
	_, _ = io.Copy(&at, text) // after an error, the position is that of the error
	return at.String()
}

// A decoder is a decoder of x/text that fails at invalid bytes. Those decoders write U+FFFD and report no error.
type decoder struct {
	transform.Transformer
	charset Charset
	// replacement is how the charset itself writes U+FFFD. It is nil if the charset lacks that character.
	replacement []byte
	refusesNUL  bool
	// started is set once a character has followed the byte order marks.
	started bool
	at      position
}

func (c Charset) newDecoder() *decoder {
	if c.IsUTF8() {
		return &decoder{Transformer: encoding.UTF8Validator, replacement: []byte("\uFFFD")}
	}
	replacement, _ := c.Encode([]byte("\uFFFD"))
	return &decoder{Transformer: c.decoding().NewDecoder(), charset: c, replacement: replacement, refusesNUL: true}
}

// NewReader returns a reader of UTF-8 without a byte order mark. It gives an [*InvalidError] at invalid bytes.
// A NUL counts as invalid, because it means that the input is binary, or UTF-16 without a mark.
func (c Charset) NewReader(from io.Reader) io.Reader {
	d := c.newDecoder()
	d.refusesNUL = true
	return transform.NewReader(bufio.NewReaderSize(from, 64<<10), d)
}

// Transform implements [transform.Transformer].
func (d *decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	if d.charset.needsMark && len(src) > 0 {
		return 0, 0, &InvalidError{charset: d.charset}
	}
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	if !d.started {
		written = copy(dst, trimMarks(dst[:written]))
		d.started = written > 0
	}
	invalid := errors.Is(err, encoding.ErrInvalidUTF8)
	isNUL := false
	if at := d.firstInvalid(dst[:written], src[:read]); at >= 0 {
		isNUL = dst[at] == 0
		written = at
		invalid = true
	}
	d.at.advance(dst[:written])
	if invalid {
		err = &InvalidError{d.charset, d.at, isNUL}
	}
	return written, read, err
}

// firstInvalid returns the offset in text of the first character that stands for invalid bytes of source, or -1.
func (d *decoder) firstInvalid(text, source []byte) int {
	at := -1
	replaced := bytes.Count(text, []byte("\uFFFD"))
	if replaced > 0 && (d.replacement == nil || replaced > bytes.Count(source, d.replacement)) {
		at = bytes.Index(text, []byte("\uFFFD"))
		text = text[:at]
	}
	if nul := bytes.IndexByte(text, 0); nul >= 0 && d.refusesNUL {
		return nul
	}
	return at
}
