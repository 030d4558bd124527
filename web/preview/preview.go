// Package preview formats the start of a message body for display: as indented JSON or XML, as text, or as a hex dump.
package preview

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxBytes is how much of a body a page shows.
	MaxBytes    = 32 << 10
	maxHexBytes = 4 << 10
	// maxIndent keeps the preview of a deeply nested body in proportion to its size.
	maxIndent = 20
)

// A Preview is the start of a body, formatted for reading.
type Preview struct {
	// Format is what the body is: JSON, XML, text or binary. Hex says that it is shown as a dump.
	Format string
	Hex    bool
	Spans  []Span
	// Shown is the number of bytes that the preview covers. More is true if the body is longer.
	Shown int32
	More  bool
}

// A Span is a piece of text with one CSS class.
type Span struct{ Class, Text string }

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

// New formats up to limit bytes of a body. cut says that body is already truncated.
func New(body []byte, cut bool, as string, limit int) Preview {
	start := body[:min(len(body), limit)]
	cut = cut || len(start) < len(body)
	if cut {
		start = dropPartialRune(start)
	}
	p := Preview{Format: "text"}
	withoutBOM := bytes.TrimPrefix(start, []byte("\ufeff"))
	switch {
	case !IsText(start):
		p.Format = "binary"
	case json.Valid(withoutBOM) || (cut && startsJSON(withoutBOM)):
		p = Preview{Format: "JSON", Spans: indentJSON(string(withoutBOM))}
	default:
		p.Spans = indentXML(string(start), cut)
		if p.Spans != nil {
			p.Format = "XML"
		}
	}
	p.Hex = as == AsHex || (as == AsFormatted && p.Format == "binary")
	if p.Hex {
		start = body[:min(len(body), limit, maxHexBytes)]
		p.Spans = []Span{{Text: strings.TrimSuffix(hex.Dump(start), "\n")}}
	} else if as == AsText || p.Spans == nil {
		p.Spans = []Span{{Text: strings.Map(printable, string(start))}}
	}
	p.Shown = int32(len(start))
	p.More = len(start) < len(body)
	return p
}

func printable(c rune) rune {
	if isControl(c) {
		return unicode.ReplacementChar
	}
	return c
}

func isControl(c rune) bool { return unicode.IsControl(c) && !unicode.IsSpace(c) }

func newline(depth int) string { return "\n" + strings.Repeat("  ", min(depth, maxIndent)) }

func dropPartialRune(text []byte) []byte {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return text[:i]
		}
	}
	return text
}

// IsText reports whether body is UTF-8 with no control characters other than white space.
func IsText(body []byte) bool {
	return utf8.Valid(body) && !bytes.ContainsFunc(body, isControl)
}
