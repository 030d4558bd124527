package queue

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// A parcel is a message in memory, with what is stored of it.
type parcel struct {
	message *devices.Message
	stored  repository.Progress
	hops    int32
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
	m.Meta = record.DecodeMeta(cmp.Or(w.Progress.Meta, w.Meta))
	p := newParcel(m, w.Progress)
	p.hops = w.Hops
	return p
}

// begin starts the parcel's next try.
func (p *parcel) begin() *stage.Try {
	p.message.Attempt = int(p.stored.Attempts) + 1
	return &stage.Try{
		Message: p.message, Identity: stage.StoredIdentity(p.message), Device: p.stored.Device, Hops: p.hops,
		Failures: p.stored.Failures, Cancels: p.stored.Cancels, Resends: p.stored.Resends,
	}
}

// note moves a try's steps into the parcel's history, and makes the try the next one.
func (p *parcel) note(t *stage.Try) {
	p.stored.History = record.Append(p.stored.History, t.Steps...)
	t.State, t.Steps = "", nil
	t.Message.Attempt++
}

// progress returns what is to be stored of a parcel after a try.
func (q *Queue) progress(p *parcel, t *stage.Try) repository.Progress {
	m := t.Message
	next := repository.Progress{
		State: t.State, Device: t.Device, Reason: t.Reason, DueAt: t.DueAt, Woken: m.Woken, Since: p.stored.Since,
		Attempts: int32(m.Attempt), Resends: t.Resends, Failures: t.Failures, Cancels: t.Cancels, Body: p.stored.Body, Meta: p.stored.Meta,
		Holds:  t.State == repository.Errored && q.Stage.Holds && (m.Key != "" || q.strict()),
		Erases: slices.Contains(q.Settings.DeleteBodyOn, string(t.State)),
	}
	if t.Halted {
		next.Attempts = p.stored.Attempts
	}
	if !next.DueAt.IsZero() {
		next.DueAt = earlier(next.DueAt, q.expiry(&next))
	}
	if !bytes.Equal(m.Body(), p.body) {
		next.Body = present(m.Body())
	}
	if !maps.Equal(m.Meta, p.meta) {
		next.Meta = record.EncodeMeta(m.Meta)
	}
	keeps := q.keepsHistory(t.State, t.Resends)
	// Without the steps, a later shelve could not tell that the reason quotes a reply.
	scrubs := next.Erases || !keeps && t.State == repository.Errored && slices.Contains(q.Settings.DeleteBodyOn, string(repository.Shelved))
	if keeps || scrubs {
		next.History = record.Append(p.stored.History, t.Steps...)
	}
	if scrubs {
		next.History, next.Reason = record.WithoutQuotes(next.History, next.Reason)
	}
	if next.Erases {
		next.Body = nil
	}
	if !keeps {
		next.History = ""
	}

	// Nothing resumes from these states, so what they keep is only for viewing.
	if (t.State == repository.Processed || t.State == repository.Filtered) && next.Body != nil {
		limit := 0
		if keeps {
			limit, next.Body = int(q.Settings.HistoryMaxBytes), q.Stage.Redactor.Bytes(next.Body)
		}
		if len(next.Body) > limit {
			next.FullSize, next.Body = int32(len(next.Body)), next.Body[:limit]
		}
	}
	return next
}

// keepsHistory reports whether a message in the state keeps its steps, and its body as it left.
func (q *Queue) keepsHistory(state repository.State, resends int32) bool {
	switch q.Settings.History {
	case config.HistoryNone:
		return false
	case config.HistoryErrors:
		return state.Waits() || state == repository.Errored || resends > 0
	}
	return true
}

// present keeps an empty body apart from nil, which in storage means none.
func present(body []byte) []byte {
	if body == nil {
		return []byte{}
	}
	return body
}
