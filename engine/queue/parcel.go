package queue

import (
	"cmp"
	"encoding/hex"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// A parcel is a message in memory, with what is stored of it.
type parcel struct {
	message *devices.Message
	stored  repository.Progress
	hops    int32
	copies  int32
	// strict says that the message runs in a segment that keeps all keys in one order.
	strict bool
	// rule is the one that the message was stored under.
	rule repository.OrderRule
	// body and meta are the message's at its stored resume point, by which a change is told.
	body []byte
	meta devices.Metadata
	// cached says that it came from its arrival, and not from the database.
	cached bool
}

func newParcel(m *devices.Message, stored repository.Progress) *parcel {
	return &parcel{message: m, stored: stored, body: m.Body(), meta: m.Meta}
}

// unpack makes a parcel of a stored message.
func unpack(w *repository.Work) *parcel {
	body := w.Body
	if w.Progress.Body != nil {
		body = w.Progress.Body
	}
	m := devices.NewMessage(body)
	m.ID, m.TraceID = strconv.FormatInt(w.Ref.ID, 10), hex.EncodeToString(w.TraceID[:])
	m.SourceID, m.Key, m.Woken = w.SourceID, w.Ref.Key, w.Woken
	m.Restricted = w.Restricted || w.FinalRestricted && (w.Progress.Body != nil || w.Progress.Meta != "")
	m.Meta = record.DecodeMeta(cmp.Or(w.Progress.Meta, w.Meta))
	p := newParcel(m, w.Progress)
	p.hops, p.copies = w.Hops, w.Copies
	return p
}

// begin starts the parcel's next try.
func (p *parcel) begin(s *stage.Stage) *stage.Try {
	p.message.Attempt = int(p.stored.Attempts) + 1
	return &stage.Try{
		Message: p.message, Identity: stage.StoredIdentity(p.message), Device: s.IDs.Name(p.stored.Device), Hops: p.hops, Copies: p.copies,
		Failures: p.stored.Failures, Cancels: p.stored.Cancels, Doubt: p.stored.Doubt, Resends: p.stored.Resends,
	}
}

// note moves a try's steps into the parcel's history, and makes the try the next one.
func (p *parcel) note(t *stage.Try) {
	p.stored.History = record.Append(p.stored.History, t.Steps...)
	t.State, t.Steps = "", nil
	t.Message.Attempt++
}

// holds reports whether an error of the parcel, which has the key, stops later messages.
func (q *Queue) holds(p *parcel, key string) bool {
	return q.Stage.Holds && (key != "" || p.strict || q.strict())
}

// present keeps an empty body apart from nil, which in storage means none.
func present(body []byte) []byte {
	if body == nil {
		return []byte{}
	}
	return body
}
