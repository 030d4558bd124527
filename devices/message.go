package devices

import (
	"io"
	"log/slog"
	"maps"
	"time"
)

// A Message is the unit of data in a channel. Only one goroutine may use it at
// a time.
type Message struct {
	// ID is the id of the stored message. It is empty before the first queue.
	ID string
	// TraceID is 32 hex digits. All messages that come from one arrival share it,
	// and so do arrivals that join the same trace: see [Message.JoinTrace].
	TraceID string
	// SourceID is the message's id at its origin. Intake uses it to drop
	// redeliveries. A source sets it if there is such an id.
	SourceID string
	// Origin is where SourceID comes from. A source sets it if it can read from
	// several origins.
	Origin Origin
	// RememberFor makes intake remember SourceID for longer than [Env.Remember]. It is for a source that reads the
	// same things again and again. Each repeat keeps the id remembered for at least half of this time.
	RememberFor time.Duration
	// Key groups the messages that must stay in order.
	Key string
	// Meta may be nil; write to it with [Message.SetMeta].
	Meta Metadata
	// Attempt counts the tries of this message in its queue, from 1.
	Attempt int
	// IdempotencyKey identifies this delivery by this device. It stays the same
	// across retries and crashes, and changes when an operator sends the message
	// again.
	IdempotencyKey string
	// Woken is true if this device delayed the message, and the delay is now over.
	Woken bool
	// Unanswered is set when an earlier try at this device got no answer, so the partner may have the message already.
	Unanswered bool
	// Restricted means that a device has put a secret into the message, so only
	// administrators may read it. The engine sets it, and copies it to parts and
	// copies of the message. A device may set it too, but cannot clear it.
	Restricted bool
	// Fault is an error text. A source sets it when it finds something that it
	// cannot read, such as a file above the size limit. The message is stored as
	// errored, with Fault as the reason, which must not quote it. Without a body it cannot be requeued.
	Fault string
	// File replaces the body, if [Env.Streams] lets the source set it. It must stay readable until emit returns.
	File *io.SectionReader
	// ProgramTime is how long jq and scripts have run on the message during this
	// try of its stage, or during its intake. They share one time limit. A device
	// that runs [Code] may use only the rest of that limit, and adds the time
	// that it used.
	ProgramTime time.Duration
	// ProgramOutput is the total size of jq's results for the current device. The
	// engine resets and limits it.
	ProgramOutput Size
	// ProgramFailed says that an expression or a template of the present device has failed. The engine resets it.
	ProgramFailed bool

	body  []byte
	views *[]view
	notes Notes
}

// An Origin is something that a source reads from, such as one SQS queue.
// Intake remembers source ids for each origin, so the same id from another
// origin is a different message. An id that was stored with no origin matches
// every origin.
type Origin struct {
	// Name must stay the same if the origin is written or reached in another way.
	Name string
	// Moved is true if the message had the same id in another origin before, as a
	// dead letter has. An id that was stored with no origin then matches only
	// while its message is still stored.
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

// SetBody replaces the body, and takes ownership of the new one. The old body's [CharsetEntry] is removed.
func (m *Message) SetBody(body []byte) {
	m.body = body
	m.ClearParsedBody()
	if m.Charset() != "" {
		m.Meta = maps.Clone(m.Meta)
		delete(m.Meta, CharsetEntry)
	}
}

// CharsetEntry is the entry of the metadata that names the body's charset. Without it, the body
// is in the charset that its byte order mark or its own declaration gives, or else in UTF-8.
const CharsetEntry = "body_charset"

// Charset returns the value of [CharsetEntry], or "".
func (m *Message) Charset() string { return m.Meta[CharsetEntry].Data }

// SetBytes is [Message.SetBody] for content that was unpacked, as from gzip. It keeps the charset.
func (m *Message) SetBytes(body []byte) {
	m.body = body
	m.ClearParsedBody()
}

// ClearParsedBody drops the cached, parsed forms of the body. The body stays
// the same. A copy of a message shares that cache until this is called on it.
func (m *Message) ClearParsedBody() { m.views = new([]view) }

// SetMeta sets one entry of the metadata. It writes to a copy of the map. The
// engine can therefore keep the message as it reached the device without
// copying it.
func (m *Message) SetMeta(name string, value Value) {
	meta := make(Metadata, len(m.Meta)+1)
	maps.Copy(meta, m.Meta)
	meta[name] = value
	m.Meta = meta
}

// View returns the result of parse for the body, and caches it for each key
// until the body changes. Use a key of an unexported type, as with context
// values. The result is shared and must not be changed.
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

// metaEntryOverhead is roughly the memory that a map entry uses in addition to
// its text.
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
	// Protocol says what Code means. Replay and saved tests use these two, and never read the texts.
	Protocol Protocol
	Code     int64
	// Target says where the message went, if that is not the same as Request. Replay compares it, so it must
	// not depend on batching. An exchange with only a Target is not shown in the history.
	Target string
	// NoBody says that the request carried no body, as a GET does.
	NoBody bool
	// Request is one line, such as "POST https://erp.example.com/orders/7".
	Request string
	// Status is one line, such as "201 Created". It is empty if nothing came.
	Status string
	// Reply is the answer's body. The engine cuts what it keeps.
	Reply []byte
	// Cut is true if Reply is truncated: it is only a part of the answer.
	Cut bool
	// ReplyHeaders are those that the device has kept. A header that the reply lacked is empty.
	ReplyHeaders map[string]string
	// Body is what was sent, if that is not the message's body. The history keeps it, and a replay compares its digest.
	Body []byte
	// Shown, if set, is what the history keeps instead: the readable part of Body, or the message's body as the
	// device converted it. A replay does not compare it.
	Shown []byte
	// Fields are values that were sent apart from the body, such as SQL parameters, named as in [Sending.Headers].
	// The history keeps them, so they must not include credentials.
	Fields map[string]string
}

// A Protocol is the kind of system in an [Exchange]. It is empty if the exchange has no code.
type Protocol string

// The protocols whose codes the engine understands.
const (
	// HTTP has the status of the reply as its code, or 0 if none came.
	HTTP Protocol = "http"
	// MLLP has the HTTP status that an acknowledgement amounts to as its code: 200, 400 for a refusal, or 500. It is 0 if none came.
	MLLP Protocol = "mllp"
	// SQL has the number of rows that the statement affected as its code, or -1 if they are not counted.
	SQL Protocol = "sql"
)

// Log adds a line to the message's history. A line at [slog.LevelError] or
// above fails a message that the device would have passed.
func (m *Message) Log(level slog.Level, text string) {
	m.notes.Lines = append(m.notes.Lines, Line{level, text})
}

// Record keeps an exchange with a partner in the message's history.
func (m *Message) Record(e Exchange) { m.notes.Exchange = &e }

// Summarize sets a version of this call's reason that contains no data from the
// message. It is shown instead of the reason if the message is restricted or
// its body is erased.
func (m *Message) Summarize(text string) { m.notes.Summary = text }

// TakeNotes returns what was logged and recorded since the last call.
func (m *Message) TakeNotes() Notes {
	notes := m.notes
	m.notes = Notes{}
	return notes
}
