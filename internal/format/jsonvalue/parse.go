package jsonvalue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
)

// Space is the white space of JSON, and of XML.
const Space = " \t\r\n"

// ErrTooDeep is the error for JSON that is nested deeper than its limit.
var ErrTooDeep = errors.New("the JSON is nested too deeply")

// ParseWithin is [Parse] with a limit on the depth.
func ParseWithin(text []byte, depth int) (any, error) { return Build(text, depth, plainBuilder{}) }

// plainBuilder makes the values of this package.
type plainBuilder struct{}

func (plainBuilder) Null() any                { return nil }
func (plainBuilder) Bool(value bool) any      { return value }
func (plainBuilder) String(text []byte) any   { return string(text) }
func (plainBuilder) Number(digits []byte) any { return json.Number(digits) }
func (plainBuilder) Array(elements []any) any { return append([]any{}, elements...) }

func (plainBuilder) Object(names []string, values []any) any {
	object := make(map[string]any, len(names))
	for i, name := range names {
		object[name] = values[i]
	}
	return object
}

// IsTooDeep reports whether text has brackets that nest deeper than limit.
func IsTooDeep(text []byte, limit int) bool {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= limit {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			depth++
			if depth > limit {
				return true
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return false
}

// ParsedSize estimates the memory that JSON takes once it is parsed.
func ParsedSize(text []byte) devices.Size {
	const perObject, perValue = 350, 50
	objects := bytes.Count(text, []byte("{"))
	values := bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("["))
	return devices.Size(len(text) + perObject*objects + perValue*values)
}

// SyntaxError returns the position and the cause of the first mistake in text, or nil if it is valid JSON.
func SyntaxError(text []byte) error {
	syntaxErr, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{})))
	if !ok {
		return nil
	}
	before := text[:max(0, syntaxErr.Offset-1)]
	err := fmt.Errorf("%s: the body is not valid JSON: %w", charset.PositionAfter(bytes.NewReader(before)), syntaxErr)
	if bytes.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%w; if it is UTF-16 without a byte order mark, set charset", err)
	}
	return err
}

// StartsLikeJSON reports whether text begins as an array or an object does.
func StartsLikeJSON(text []byte) bool {
	start := bytes.TrimLeft(text, Space+"\x00")
	return len(start) > 0 && (start[0] == '[' || start[0] == '{')
}
