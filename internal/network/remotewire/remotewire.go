// Package remotewire is the format in which one Sluice sends messages to another.
//
// For each message, in order, a request has one line of JSON and then the
// body's bytes. The answer is JSON, with a result for each message.
package remotewire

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
	// MaxBytes limits the size of a request that has several messages. It also
	// limits the total size of the JSON lines in any request.
	MaxBytes = 4 * devices.MB
)

// ErrTooLarge means that a request exceeds one of the limits.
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
	h := head{
		ID:         m.IdempotencyKey,
		TraceID:    m.TraceID,
		Key:        m.Key,
		Meta:       make(map[string]value, len(m.Meta)),
		Size:       len(m.Body()),
		Restricted: m.Restricted,
	}
	for name, v := range m.Meta {
		h.Meta[name] = value{v.Type, v.Label, []byte(v.Data)}
	}
	line, _ := json.Marshal(h) // strings and bytes always encode
	line = append(line, '\n')
	if len(line) > int(MaxBytes) {
		return nil, fmt.Errorf("its metadata, once encoded, is over the limit of %s", units.FormatSize(MaxBytes))
	}
	return line, h.check()
}

// Decode returns the messages in a request, each with its id as the source id.
func Decode(request []byte) (messages []*devices.Message, err error) {
	room := int(MaxBytes) // for the lines of JSON
	for len(request) > 0 {
		line, rest, _ := bytes.Cut(request, []byte("\n"))
		room -= len(line)
		if room < 0 || len(messages) == MaxMessages {
			return nil, fmt.Errorf("%w: a request holds at most %d messages and %s of metadata", ErrTooLarge, MaxMessages, units.FormatSize(MaxBytes))
		}
		m, err := decodeOne(line, rest)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", len(messages)+1, err)
		}
		messages = append(messages, m)
		request = rest[len(m.Body()):]
	}
	return messages, nil
}

func decodeOne(line, rest []byte) (*devices.Message, error) {
	var h head
	if err := json.Unmarshal(line, &h); err != nil {
		return nil, errors.New("it does not begin with a line of JSON that has its id and size")
	}
	if h.Size < 0 || h.Size > len(rest) {
		return nil, fmt.Errorf("its size is %d, and %d bytes follow", h.Size, len(rest))
	}
	// Copy the body, so that the request's memory can be freed while this message
	// is still in use.
	m := devices.NewMessage(bytes.Clone(rest[:h.Size]))
	m.SourceID = h.ID
	m.TraceID = h.TraceID
	m.Key = h.Key
	m.Meta = make(devices.Metadata, len(h.Meta))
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

// A Status is the receiver's decision about a message.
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
