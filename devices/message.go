package devices

import (
	"log/slog"
	"maps"
	"time"
)

// A Message is what travels along a channel. One goroutine uses it at a time.
type Message struct {
	// ID is the stored message's. It is empty ahead of the first queue.
	ID string
	// TraceID is 32 hex digits, shared by all that descends from one arrival, and
	// by the arrivals that join one trace: see [Message.JoinTrace].
	TraceID string
	// SourceID is the origin's name for the message, by which intake drops
	// redeliveries. A source sets it if it has one.
	SourceID string
	// Origin is the place that SourceID belongs to. A source sets it if it can read from several.
	Origin Origin
	// Key ties the message to the others that must keep their order with it.
	Key string
	// Meta may be nil; write to it with [Message.SetMeta].
	Meta Metadata
	// Attempt counts the tries of this message in its queue, from 1.
	Attempt int
	// IdempotencyKey names this delivery by this device. It is the same over
	// retries and crashes, and changes when an operator sends the message again.
	IdempotencyKey string
	// Woken is set when the message is back at the device that delayed it.
	Woken bool
	// Unanswered is set when an earlier try at this device got no answer, so the partner may have the message already.
	Unanswered bool
	// Restricted says that a device has put a secret into the message, so that only
	// administrators may read it. The engine sets it, and passes it on to parts and copies.
	// A device may set it too, and cannot clear it.
	Restricted bool
	// Fault is for a source that cannot take in something that it has found, such as a file
	// above the size limit. A message with a fault is stored as errored, with that reason and no body.
	Fault string
	// ProgramTime is how long jq and scripts have run on the message in this try
	// of its stage, or in its intake. They share one limit. A device that runs
	// [Code] takes no more than is left of that, and adds what it took.
	ProgramTime time.Duration
	// ProgramOutput is the size of all that jq has given the present device. The engine resets it, and limits it.
	ProgramOutput Size

	body  []byte
	views *[]view
	notes Notes
}

// An Origin is one of the places that a source can read from, such as one SQS
// queue. Intake remembers source ids for each origin, so the same id from
// another origin is another message. An id that was stored with no origin
// counts for every origin.
type Origin struct {
	// Name must not change with the way in which the place is written or reached.
	Name string
	// Moved says that the message had its id in another origin before, as a dead letter
	// had. An id with no origin then counts only while its message is still stored.
	Moved bool
}

type view struct {
	key, value any
	err        error
}

// NewMessage returns a message that owns body.
func NewMessage(body []byte) *Message {
	m := new(Message)
	m.SetBody(body)
	return m
}

// Body returns the message's bytes, which the caller must not change.
func (m *Message) Body() []byte { return m.body }

// SetBody replaces the body, and takes ownership of the new one.
func (m *Message) SetBody(body []byte) { m.body, m.views = body, new([]view) }

// SetMeta sets one entry of the metadata. It writes to a copy of the map, so
// that the engine can keep the message as it reached the device for free.
func (m *Message) SetMeta(name string, value Value) {
	meta := make(Metadata, len(m.Meta)+1)
	maps.Copy(meta, m.Meta)
	meta[name] = value
	m.Meta = meta
}

// View returns what parse makes of the body, and calls it at most once for
// each key and version of the body. The key is of an unexported type, as with
// context values. The result is shared and must not be changed.
func (m *Message) View(key any, parse func(body []byte) (any, error)) (any, error) {
	if m.views == nil {
		m.views = new([]view)
	}
	for _, v := range *m.views {
		if v.key == key {
			return v.value, v.err
		}
	}
	value, err := parse(m.body)
	*m.views = append(*m.views, view{key, value, err})
	return value, err
}

// Footprint estimates the memory of the message's views and metadata. A view
// counts as much as the body, unless it has a Footprint method of its own.
func (m *Message) Footprint() (size Size) {
	for name, value := range m.Meta {
		size += Size(len(name) + len(value.Data) + metaEntryOverhead)
	}
	if m.views == nil {
		return size
	}
	for _, v := range *m.views {
		if sized, ok := v.value.(interface{ Footprint() Size }); ok {
			size += sized.Footprint()
		} else {
			size += Size(len(m.body))
		}
	}
	return size
}

// metaEntryOverhead is about what a map takes for an entry, besides its text.
const metaEntryOverhead = 100

// Notes are what a device adds to a message's history in one call.
type Notes struct {
	Lines    []Line
	Exchange *Exchange
	Summary  string
}

// A Line is one entry in a message's log.
type Line struct {
	Level slog.Level
	Text  string
}

// An Exchange is what a device asked of a partner, and what it answered.
type Exchange struct {
	// Request is one line, such as "POST https://erp.example.com/orders/7".
	Request string
	// Status is one line, such as "201 Created". It is empty if nothing came.
	Status string
	// Reply is the answer's body. The engine cuts what it keeps.
	Reply []byte
	// Cut says that Reply is only a part of the answer.
	Cut bool
	// ReplyHeaders are those that the device has kept. A header that the reply lacked is empty.
	ReplyHeaders map[string]string
	// Body is what was sent, if that is not the message's body. The engine keeps only its digest.
	Body []byte
}

// Log adds a line to the message's history. A line at [slog.LevelError] or
// above fails a message that the device would have passed.
func (m *Message) Log(level slog.Level, text string) {
	m.notes.Lines = append(m.notes.Lines, Line{level, text})
}

// Record keeps an exchange with a partner in the message's history.
func (m *Message) Record(e Exchange) { m.notes.Exchange = &e }

// Summarize gives a form of the call's reason that holds nothing from the message.
// It is shown in place of the reason if the message is restricted, or its body is erased.
func (m *Message) Summarize(text string) { m.notes.Summary = text }

// TakeNotes returns what was logged and recorded since the last call.
func (m *Message) TakeNotes() Notes {
	notes := m.notes
	m.notes = Notes{}
	return notes
}
