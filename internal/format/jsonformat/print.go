package jsonformat

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// startsJSON reports whether text is the start of valid JSON.
func startsJSON(text []byte) bool {
	return errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

// printJSON changes only the space between tokens, so digits, escapes and the order of keys stay as they are.
func printJSON(text string, cut bool) []format.Span {
	isJSON := json.Valid([]byte(text)) || (cut && startsJSON([]byte(text)))
	if !isJSON {
		return nil
	}
	var spans []format.Span
	depth := 0
	for text = strings.TrimLeft(text, jsonvalue.Space); text != ""; {
		token := format.Span{Text: text[:tokenLength(text)]}
		text = strings.TrimLeft(text[len(token.Text):], jsonvalue.Space)
		switch token.Text[0] {
		case '{', '[':
			if text != "" && (text[0] == '}' || text[0] == ']') {
				token.Text += text[:1]
				text = strings.TrimLeft(text[1:], jsonvalue.Space)
			} else {
				depth++
				token.Text += format.Newline(depth)
			}
		case '}', ']':
			depth--
			token.Text = format.Newline(depth) + token.Text
		case ',':
			token.Text += format.Newline(depth)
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
	} else if end := strings.IndexAny(text, "{}[],:"+jsonvalue.Space); end >= 0 {
		return max(end, 1)
	}
	return len(text)
}
