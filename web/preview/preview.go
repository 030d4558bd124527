// Package preview formats the start of a message body for display: indented in its format, as text, or as a hex dump.
package preview

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

const (
	// MaxBytes is how much of a body a page shows.
	MaxBytes    = 32 << 10
	maxHexBytes = 4 << 10
)

// A Preview is the start of a body, formatted for reading.
type Preview struct {
	// Format is what the body is, such as JSON, text or binary. Hex says that it is shown as a dump.
	Format string
	// Charset is empty for UTF-8.
	Charset string
	Hex     bool
	Spans   []Span
	// Sections has the same content by field, if the format has that and the reader has asked for it to be formatted.
	Sections []format.Section
	// Shown is the number of bytes that the preview covers. More is true if the body is longer.
	Shown int32
	More  bool
}

// A Span is a piece of text with one CSS class.
type Span = format.Span

// A Body is a body or its start, with what is known about it.
type Body struct {
	Bytes []byte
	// Charset is the one that the message's metadata states, or "".
	Charset string
	// Cut says that Bytes is only the start.
	Cut bool
}

// Text returns the body as UTF-8, with the name of its charset. It returns false if the body is not text.
func (b Body) Text() (text []byte, in charset.Charset, ok bool) {
	in, err := formats.CharsetOf(b.Bytes, b.Charset)
	if err != nil {
		return nil, in, false
	}
	text, err = in.Decode(b.Bytes)
	// The end of a cut body may be a part of a character.
	for dropped := 1; err != nil && b.Cut && dropped < min(utf8.UTFMax, len(b.Bytes)); dropped++ {
		text, err = in.Decode(b.Bytes[:len(b.Bytes)-dropped])
	}
	return text, in, err == nil && !bytes.ContainsFunc(text, isControl)
}

// Text returns the preview without its styles.
func (p Preview) Text() string {
	var text strings.Builder
	for _, span := range p.Spans {
		text.WriteString(span.Text)
	}
	return text.String()
}

// The ways in which a reader can ask to see a body.
const (
	AsFormatted = "formatted"
	AsText      = "text"
	AsHex       = "hex"
)

// New formats up to limit bytes of a body.
func New(body Body, as string, limit int) Preview {
	start := Body{body.Bytes[:min(len(body.Bytes), limit)], body.Charset, body.Cut || len(body.Bytes) > limit}
	text, in, isText := start.Text()
	p := Preview{Format: "binary"}
	if isText {
		p.Format, p.Spans = formats.Print(string(text), start.Cut)
		p.Format = cmp.Or(p.Format, "text")
	} else {
		text = formats.TextOrBytes(start.Bytes, start.Charset)
	}
	// A format with an outline decodes each field by itself, so odd bytes in one do not hide the others.
	if title, sections := formats.Outline(string(text)); sections != nil && as == AsFormatted {
		p.Sections = sections
		p.Format = title
		_, p.Spans = formats.Print(string(text), start.Cut)
	}
	if isText && !in.IsUTF8() {
		p.Charset = in.String()
	}
	p.Hex = as == AsHex || (as == AsFormatted && !isText && p.Sections == nil)
	if p.Hex {
		start.Bytes = start.Bytes[:min(len(start.Bytes), maxHexBytes)]
		p.Spans = []Span{{Text: strings.TrimSuffix(hex.Dump(start.Bytes), "\n")}}
	} else if as == AsText || p.Spans == nil {
		p.Spans = []Span{{Text: strings.Map(printable, string(text))}}
	}
	p.Shown = int32(len(start.Bytes))
	p.More = len(start.Bytes) < len(body.Bytes)
	return p
}

func printable(c rune) rune {
	if isControl(c) {
		return unicode.ReplacementChar
	}
	return c
}

func isControl(c rune) bool { return unicode.IsControl(c) && !unicode.IsSpace(c) }
