package jsonvalue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
)

// An Object is a JSON object whose members keep their order. An ordered value has it in place of a map.
type Object []Member

// A Member is one key of an [Object], with its value.
type Member struct {
	Name  string
	Value any
}

// Get returns the value of the named member, or nil.
func (o Object) Get(name string) any {
	for _, member := range o {
		if member.Name == name {
			return member.Value
		}
	}
	return nil
}

// ParseOrdered returns the ordered value of text. With an error it returns as much of the value as came before it.
// The caller must have checked the depth.
func ParseOrdered(text []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return readOrdered(decoder)
}

func readOrdered(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	switch token {
	case json.Delim('['):
		return readArray(decoder)
	case json.Delim('{'):
		return readObject(decoder)
	}
	return token, err
}

func readArray(decoder *json.Decoder) (any, error) {
	array := []any{}
	for decoder.More() {
		value, err := readOrdered(decoder)
		if value != nil || err == nil {
			array = append(array, value)
		}
		if err != nil {
			return array, err
		}
	}
	_, err := decoder.Token()
	return array, err
}

func readObject(decoder *json.Decoder) (any, error) {
	object := Object{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return object, err
		}
		name, _ := key.(string) // the decoder takes no other key
		value, err := readOrdered(decoder)
		if value != nil || err == nil {
			object = append(object, Member{name, value})
		}
		if err != nil {
			return object, err
		}
	}
	_, err := decoder.Token()
	return object, err
}

// Unordered converts an ordered value to one as [Parse] returns it.
func Unordered(value any) any {
	switch value := value.(type) {
	case Object:
		members := make(map[string]any, len(value))
		for _, member := range value {
			members[member.Name] = Unordered(member.Value)
		}
		return members
	case []any:
		elements := make([]any, len(value))
		for i, element := range value {
			elements[i] = Unordered(element)
		}
		return elements
	}
	return value
}

// Append writes an ordered value as compact JSON.
func Append(out []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return AppendString(out, value)
	case json.Number:
		return append(out, value...)
	case bool:
		return strconv.AppendBool(out, value)
	case Object:
		out = append(out, '{')
		for i, member := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = AppendString(out, member.Name)
			out = append(out, ':')
			out = Append(out, member.Value)
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for i, element := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = Append(out, element)
		}
		return append(out, ']')
	}
	return append(out, "null"...)
}

// AppendString writes UTF-8 as a JSON string, with the escapes that jq uses.
func AppendString(out []byte, text string) []byte {
	const special, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	out = append(out, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' && c != 0x7f {
			continue
		}
		out = append(out, text[start:i]...)
		start = i + 1
		if n := bytes.IndexByte([]byte(special), c); n >= 0 {
			out = append(out, '\\', letters[n])
		} else {
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	out = append(out, text[start:]...)
	return append(out, '"')
}

// Text returns an ordered value as text: a string as it is, null as nothing, and anything else as JSON.
func Text(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return value
	}
	return string(Append(nil, value))
}
