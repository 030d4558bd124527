package record

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// Receive returns the stored form of a message that is received now. The message starts as queued.
// Receive also gives m the trace id and the source id in the form that is stored.
func Receive(m *devices.Message, now time.Time) Message {
	now = now.Truncate(time.Microsecond) // the database's precision
	trace, isNew := traceID(m.TraceID, now)
	stored := Message{
		TraceID:     trace,
		StartsTrace: isNew,
		ReceivedAt:  now,
		Body:        StoredBody(m),
		Meta:        EncodeMeta(m.Meta),
		Size:        int32(len(m.Body())),
		Restricted:  m.Restricted,
		SourceID:    IndexText(m.SourceID),
		Progress:    Progress{State: Queued, QueuedAt: now},
	}
	m.TraceID = hex.EncodeToString(stored.TraceID[:])
	m.SourceID = stored.SourceID
	return stored
}

// StoredBody returns a message's body, which is never nil. A stored nil means that the body is erased or unchanged.
func StoredBody(m *devices.Message) []byte {
	if m.Body() == nil {
		return []byte{}
	}
	return m.Body()
}

// AsReceived returns the message for devices, as it was received.
func (m *Message) AsReceived() *devices.Message {
	return m.convert(m.Body, m.Meta)
}

// AsFinal returns the latest version of the message, for devices: as it will resume or as it ended.
// The message need not be in a final state: see [Progress.FinalBody].
func (m *Message) AsFinal() *devices.Message {
	body := m.Body
	if m.FinalBody != nil {
		body = m.FinalBody
	}
	final := m.convert(body, cmp.Or(m.FinalMeta, m.Meta))
	final.Woken = m.WasDelayed
	if m.FinalRestricted && m.Changed() {
		final.Restricted = true
	}
	return final
}

// AsCopy returns a new message with the same content and trace as this one had when it was received.
func (m *Message) AsCopy() *devices.Message {
	copied := m.AsReceived()
	copied.ID = ""
	copied.SourceID = ""
	return copied
}

func (m *Message) convert(body []byte, meta string) *devices.Message {
	out := devices.NewMessage(body)
	out.ID = strconv.FormatInt(m.ID, 10)
	out.TraceID = hex.EncodeToString(m.TraceID[:])
	out.SourceID = m.SourceID
	out.Key = m.Key
	out.Meta = DecodeMeta(meta)
	out.Restricted = m.Restricted
	return out
}

// traceID decodes the given trace id, or makes a new one. A new id begins
// with the time, by which the database finds it.
func traceID(given string, now time.Time) (id [16]byte, isNew bool) {
	if len(given) == 2*len(id) {
		if _, err := hex.Decode(id[:], []byte(given)); err == nil {
			return id, false
		}
	}
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMicro())<<12)
	_, _ = rand.Read(id[7:]) // it never fails
	return id, true
}
