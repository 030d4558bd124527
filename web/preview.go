package web

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxPreview    = 32 << 10
	maxHexPreview = 4 << 10
	// maxIndent keeps the preview of a deeply nested body in proportion to its size.
	maxIndent = 20
)

// A preview is the start of a body, laid out for reading.
type preview struct {
	// Format is what the body is: JSON, XML, text or binary. Hex says that it is shown as a dump.
	Format string
	Hex    bool
	Spans  []span
	// Shown is how many bytes the preview covers, and More says that the body goes on.
	Shown int32
	More  bool
}

// A span is a run of text in one style.
type span struct{ Class, Text string }

func (p preview) text() string {
	return strings.Join(each(p.Spans, func(s span) string { return s.Text }), "")
}

// The ways in which a reader can ask to see a body.
const (
	asFormatted = "formatted"
	asText      = "text"
	asHex       = "hex"
)

// newPreview lays out up to limit bytes of a body. If cut, the body given is only a start.
func newPreview(body []byte, cut bool, as string, limit int) preview {
	start := body[:min(len(body), limit)]
	if cut = cut || len(start) < len(body); cut {
		start = dropPartialRune(start)
	}
	p := preview{Format: "text"}
	switch unmarked := bytes.TrimPrefix(start, []byte("\ufeff")); {
	case !isText(start):
		p.Format = "binary"
	case json.Valid(unmarked) || cut && startsJSON(unmarked):
		p = preview{Format: "JSON", Spans: indentJSON(string(unmarked))}
	default:
		if p.Spans = indentXML(string(start), cut); p.Spans != nil {
			p.Format = "XML"
		}
	}
	if p.Hex = as == asHex || as == asFormatted && p.Format == "binary"; p.Hex {
		start = body[:min(len(body), limit, maxHexPreview)]
		p.Spans = []span{{Text: strings.TrimSuffix(hex.Dump(start), "\n")}}
	} else if as == asText || p.Spans == nil {
		p.Spans = []span{{Text: strings.Map(printable, string(start))}}
	}
	p.Shown, p.More = int32(len(start)), len(start) < len(body)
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

func isText(body []byte) bool {
	return utf8.Valid(body) && !bytes.ContainsFunc(body, isControl)
}

func startsJSON(text []byte) bool {
	return errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

const jsonSpace = " \t\r\n"

// indentJSON lays out valid JSON, or the start of some. It changes only the
// space between tokens, so digits, escapes and the order of keys stay as they are.
func indentJSON(text string) []span {
	var spans []span
	depth := 0
	for text = strings.TrimLeft(text, jsonSpace); text != ""; {
		token := span{Text: text[:tokenLength(text)]}
		text = strings.TrimLeft(text[len(token.Text):], jsonSpace)
		switch token.Text[0] {
		case '{', '[':
			if text != "" && (text[0] == '}' || text[0] == ']') {
				token.Text, text = token.Text+text[:1], strings.TrimLeft(text[1:], jsonSpace)
			} else {
				depth++
				token.Text += newline(depth)
			}
		case '}', ']':
			depth--
			token.Text = newline(depth) + token.Text
		case ',':
			token.Text += newline(depth)
		case ':':
			token.Text += " "
		case '"':
			if token.Class = "string"; strings.HasPrefix(text, ":") {
				token.Class = "key"
			}
		default:
			token.Class = "literal"
		}
		spans = append(spans, token)
	}
	return spans
}

func tokenLength(text string) int {
	if text[0] == '"' {
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case '"':
				return i + 1
			}
		}
	} else if end := strings.IndexAny(text, "{}[],:"+jsonSpace); end >= 0 {
		return max(end, 1)
	}
	return len(text)
}
