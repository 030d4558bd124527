package preview

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

func startsJSON(text []byte) bool {
	return errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

const jsonSpace = " \t\r\n"

// indentJSON indents valid JSON, which may be truncated. It changes only the space between tokens, so digits,
// escapes and the order of keys stay as they are.
func indentJSON(text string) []Span {
	var spans []Span
	depth := 0
	for text = strings.TrimLeft(text, jsonSpace); text != ""; {
		token := Span{Text: text[:tokenLength(text)]}
		text = strings.TrimLeft(text[len(token.Text):], jsonSpace)
		switch token.Text[0] {
		case '{', '[':
			if text != "" && (text[0] == '}' || text[0] == ']') {
				token.Text += text[:1]
				text = strings.TrimLeft(text[1:], jsonSpace)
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
			token.Class = "string"
			if strings.HasPrefix(text, ":") {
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
