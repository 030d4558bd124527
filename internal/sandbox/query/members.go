package query

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// A member is a value at the top level of a body. It is parsed when a program first reads it.
type member struct {
	// text is nil once value is set.
	text  []byte
	value any
}

// parsed returns the member's value. That of a missing member is null.
func (m *member) parsed() any {
	if m == nil {
		return nil
	}
	if m.text != nil {
		m.value, _ = jsonvalue.Parse(m.text) // findMembers has checked it
		m.text = nil
	}
	return m.value
}

// selectedInput is [reader.input] for a program that reads only a selection. It may leave out the
// other members of an object, so that a field or a filter does not pay for parsing them.
func (r *reader) selectedInput(m *devices.Message, reads *selection) (any, error) {
	if reads.whole {
		return r.input(m)
	}
	members := r.members(m)
	if members == nil {
		return r.input(m)
	}
	object := make(map[string]any, len(reads.members))
	for name := range reads.members {
		if found := members[name]; found != nil {
			object[name] = found.parsed()
		}
	}
	return object, nil
}

// startOfPath returns the input, or the member that the first key names, with the keys that remain.
func (r *reader) startOfPath(m *devices.Message, keys []string) (value any, rest []string, err error) {
	if len(keys) > 0 {
		if members := r.members(m); members != nil {
			return members[keys[0]].parsed(), keys[1:], nil
		}
	}
	value, err = r.input(m)
	return value, keys, err
}

// members returns the members of a body, or nil if the caller must use [reader.input].
func (r *reader) members(m *devices.Message) map[string]*member {
	d := r.document(m)
	if !d.parsed && !d.indexed {
		d.members = r.findMembers(m)
		d.indexed = true
	}
	return d.members
}

// findMembers returns the members of a body, or nil if it is not a JSON object within the limit of depth.
func (r *reader) findMembers(m *devices.Message) map[string]*member {
	text, err := formats.Decode(m.Body(), m.Charset())
	if err != nil {
		return nil
	}
	raw, isObject := jsonvalue.Members(text, r.depth)
	if !isObject {
		return nil
	}
	members := make(map[string]*member, len(raw))
	for _, found := range raw {
		members[found.Name] = &member{text: found.Text}
	}
	return members
}
