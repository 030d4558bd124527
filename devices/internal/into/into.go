// Package into stores a partner's result in the part of a message that a
// device's into setting names.
package into

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// A Target is body, body.NAME or meta.NAME.
type Target string

// Body is the target that replaces the whole body.
const Body Target = "body"

var targetPattern = regexp.MustCompile(`^(body|body\.[^.\s]+|meta\.\S+)$`)

// Problems checks the setting, which may be empty.
func (t Target) Problems() []devices.Problem {
	if t == "" || targetPattern.MatchString(string(t)) {
		return nil
	}
	return []devices.Problem{{Key: []string{"into"}, Text: "write body, body.NAME for a field at the top of the body, or meta.NAME"}}
}

// Field returns the NAME of body.NAME.
func (t Target) Field() (name string, ok bool) { return strings.CutPrefix(string(t), "body.") }

// Meta returns the NAME of meta.NAME.
func (t Target) Meta() (name string, ok bool) { return strings.CutPrefix(string(t), "meta.") }

// Check returns an error if the result cannot be stored in the message. A
// device calls it before it sends.
func (t Target) Check(m *devices.Message) error {
	name, isField := t.Field()
	if !isField {
		return nil
	}
	text, err := formats.Text(m)
	if err != nil {
		return fmt.Errorf("the body cannot be read: %w", err)
	}
	if !json.Valid(text) || bytes.TrimLeft(text, whitespace)[0] != '{' {
		return fmt.Errorf("the body is not a JSON object, so it cannot take the field %s", name)
	}
	return nil
}

// Store puts a value into a message that has passed [Target.Check].
func (t Target) Store(m *devices.Message, value devices.Value) error {
	if name, isMeta := t.Meta(); isMeta {
		m.SetMeta(name, value)
		return nil
	}
	name, isField := t.Field()
	switch {
	case !isField && value.Type == devices.TypeBinary:
		m.SetBody([]byte(value.Data))
		return nil
	case !isField:
		formats.SetText(m, []byte(value.Data))
		return nil
	}
	if !utf8.ValidString(value.Data) || value.Type == devices.TypeBinary {
		return fmt.Errorf("it is not text in its charset, so the field %s cannot hold it; use into: meta.NAME", name)
	}
	encoded := []byte(value.Data)
	if value.Type == devices.TypeText {
		encoded = quote(value.Data)
	}
	body, err := t.WithField(m, encoded)
	if err != nil {
		return err
	}
	m.SetBody(body)
	return nil
}

const whitespace = jsonvalue.Space

// WithField returns the body in UTF-8, with the target's field set to a JSON value.
// All other text stays as it is. The message must have passed [Target.Check].
func (t Target) WithField(m *devices.Message, value []byte) ([]byte, error) {
	name, _ := t.Field()
	object, err := formats.Text(m)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	var (
		// start and end enclose the field's value. As in jq, the last of several
		// fields with one name is used.
		start, end int
		separator  []byte
		old        json.RawMessage
	)
	last := int(decoder.InputOffset())
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		if err := decoder.Decode(&old); err != nil {
			return nil, err
		}
		last = int(decoder.InputOffset())
		separator = []byte(",")
		if key == name {
			start = last - len(old)
			end = last
		}
	}
	if end > 0 {
		return slices.Concat(object[:start], value, object[end:]), nil
	}
	return slices.Concat(object[:last], separator, quote(name), []byte(":"), value, object[last:]), nil
}

func quote(text string) []byte { return jsonvalue.AppendString(nil, text) }

// ValueOf returns the bytes as JSON if they are valid JSON, and otherwise as
// text or binary data. Empty data gives null.
func ValueOf(data []byte, charset string) devices.Value {
	text, err := formats.Decode(data, charset)
	switch {
	case err != nil, bytes.IndexByte(text, 0) >= 0:
		return devices.Binary(data)
	case len(text) == 0:
		return devices.JSON("null")
	case json.Valid(text):
		return devices.JSON(string(bytes.Trim(text, whitespace)))
	}
	return devices.Text(string(text))
}
