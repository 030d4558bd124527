package query

import (
	"bytes"
	"encoding/json"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// Parsed JSON takes up to fifty times the memory of its text. The functions here
// navigate a large document without parsing it. Their input must be valid JSON.

type validView jsonView

// A validText is a body's JSON in UTF-8. It is nil if the body is not JSON that jq can read.
type validText struct {
	text []byte
	// copied is set if text does not share the body's memory.
	copied bool
}

// Footprint implements the method that [devices.Message.Footprint] asks for.
func (v validText) Footprint() devices.Size {
	if v.copied {
		return devices.Size(len(v.text))
	}
	return 0
}

// validJSON returns the text of a body that is JSON, and nil for any other.
func (r *reader) validJSON(m *devices.Message) []byte {
	view, _ := m.View(validView{r.depth, m.Charset()}, func(body []byte) (any, error) {
		text, err := formats.Decode(body, m.Charset())
		valid := err == nil && json.Valid(text) && !jsonvalue.IsTooDeep(text, r.depth)
		if !valid {
			return validText{}, nil
		}
		return validText{bytes.Trim(text, whitespace), len(text) != len(body)}, nil
	})
	return view.(validText).text
}

// cutValue returns the value that text begins with, and what follows the comma or colon after it.
func cutValue(text []byte) (value, rest []byte) {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i++
			for text[i] != '"' {
				if text[i] == '\\' {
					i++ // skip the escaped character too
				}
				i++
			}
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case ',', ':':
			if depth == 0 {
				return bytes.Trim(text[:i], whitespace), text[i+1:]
			}
		}
	}
	return bytes.Trim(text, whitespace), nil
}

// inside returns the text between the braces of an object.
func inside(text []byte) []byte { return bytes.Trim(text[1:len(text)-1], whitespace) }

// membersOf yields the text of each key of an object, in its quotes, and that of its value.
func membersOf(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var key, value []byte
		for rest := inside(object); len(rest) > 0; {
			key, rest = cutValue(rest)
			value, rest = cutValue(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

func unquote(key []byte) (name string) {
	if bytes.IndexByte(key, '\\') < 0 {
		return string(key[1 : len(key)-1])
	}
	_ = json.Unmarshal(key, &name) // it is a valid string
	return name
}

// pieces returns pieces of JSON that, when joined, contain the parts of value that s selects.
func (s *selection) pieces(value []byte) [][]byte {
	if s.whole || value[0] != '{' {
		return [][]byte{value}
	}
	type member struct{ key, value []byte }
	// If a key is repeated the last one wins, as in parsing.
	found := map[*selection]member{}
	for key, value := range membersOf(value) {
		if below := s.members[unquote(key)]; below != nil {
			found[below] = member{key, value}
		}
	}
	pieces := [][]byte{[]byte("{")}
	for below, m := range found {
		if len(pieces) > 1 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, m.key, []byte(":"))
		pieces = append(pieces, below.pieces(m.value)...)
	}
	return append(pieces, []byte("}"))
}
