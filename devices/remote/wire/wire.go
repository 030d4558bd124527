// Package wire is the form in which one Sluice sends messages to another.
//
// A request holds, for each message in order, one line of JSON and then the
// body's bytes. The answer is JSON, with a result for each message.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// Route follows a queue's path in the API.
	Route = "/remote"
	// MaxMessages is the most messages in a request.
	MaxMessages = 1000
	// MaxBytes is the most that a sender packs in a request of several
	// messages, and the most that a request's lines of JSON may come to.
	MaxBytes = 4 * devices.MB
)

// ErrTooLarge is a request that is past one of the limits.
var ErrTooLarge = errors.New("too large")

type head struct {
	ID      string           `json:"id"`
	TraceID string           `json:"trace_id,omitempty"`
	Key     string           `json:"key,omitempty"`
	Meta    map[string]value `json:"metadata,omitempty"`
	Size    int              `json:"size"`
	// Restricted is [devices.Message.Restricted]. A receiver that does not know the key ignores it.
	Restricted bool `json:"restricted,omitempty"`
}

type value struct {
	Type  devices.Type `json:"type"`
	Label string       `json:"label,omitempty"`
	Data  []byte       `json:"data"`
}

func (h head) check() error {
	if h.ID == "" {
		return errors.New("it has no id")
	}
	for name, v := range h.Meta {
		switch v.Type {
		case devices.TypeText, devices.TypeNumber, devices.TypeBinary, devices.TypeJSON:
		default:
			return fmt.Errorf("its metadata %.64q has the unknown type %.64q", name, v.Type)
		}
	}
	return nil
}

// Head returns the line that goes before a message's body. Its id is the message's idempotency key.
func Head(m *devices.Message) ([]byte, error) {
	h := head{m.IdempotencyKey, m.TraceID, m.Key, make(map[string]value, len(m.Meta)), len(m.Body()), m.Restricted}
	for name, v := range m.Meta {
		h.Meta[name] = value{v.Type, v.Label, []byte(v.Data)}
	}
	line, _ := json.Marshal(h) // strings and bytes always encode
	if line = append(line, '\n'); len(line) > int(MaxBytes) {
		return nil, fmt.Errorf("its metadata, once encoded, is over the limit of %s", units.FormatSize(MaxBytes))
	}
	return line, h.check()
}

// Decode returns the messages in a request, each with its id as the source id.
func Decode(request []byte) (messages []*devices.Message, err error) {
	for room := int(MaxBytes); len(request) > 0; {
		line, rest, _ := bytes.Cut(request, []byte("\n"))
		if room -= len(line); room < 0 || len(messages) == MaxMessages {
			return nil, fmt.Errorf("%w: a request holds at most %d messages and %s of metadata", ErrTooLarge, MaxMessages, units.FormatSize(MaxBytes))
		}
		m, err := decodeOne(line, rest)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", len(messages)+1, err)
		}
		messages, request = append(messages, m), rest[len(m.Body()):]
	}
	return messages, nil
}

func decodeOne(line, rest []byte) (*devices.Message, error) {
	var h head
	if json.Unmarshal(line, &h) != nil {
		return nil, errors.New("it does not begin with a line of JSON that has its id and size")
	}
	if h.Size < 0 || h.Size > len(rest) {
		return nil, fmt.Errorf("its size is %d, and %d bytes follow", h.Size, len(rest))
	}
	// The copy lets the request's memory go while this message is still held.
	m := devices.NewMessage(bytes.Clone(rest[:h.Size]))
	m.SourceID, m.TraceID, m.Key, m.Meta = h.ID, h.TraceID, h.Key, make(devices.Metadata, len(h.Meta))
	m.Restricted = h.Restricted
	for name, v := range h.Meta {
		m.Meta[name] = devices.Value{Type: v.Type, Label: v.Label, Data: string(v.Data)}
	}
	return m, h.check()
}

// An Answer has a result for each message of a request, in their order.
type Answer struct {
	Results []Result `json:"results"`
}

// A Status says what became of a message.
type Status string

// The statuses.
const (
	Stored    Status = "stored"
	Duplicate Status = "duplicate"
	// Refused is for a message that can never be stored.
	Refused Status = "refused"
	// Deferred is for a message that is to be sent again.
	Deferred Status = "deferred"
)

// A Result is the answer for one message.
type Result struct {
	Status Status `json:"status"`
	ID     string `json:"id,omitempty"`
	Reason string `json:"reason,omitempty"`
}
