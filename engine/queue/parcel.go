package queue

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"maps"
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
	// body and meta are the message's at its stored resume point, by which a change is told.
	body []byte
	meta devices.Metadata
}

func newParcel(m *devices.Message, stored repository.Progress) *parcel {
	return &parcel{m, stored, m.Body(), m.Meta}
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
	return newParcel(m, w.Progress)
}

// begin starts the parcel's next try.
func (p *parcel) begin() *stage.Try {
	p.message.Attempt = int(p.stored.Attempts) + 1
	return &stage.Try{
		Message: p.message, Device: p.stored.Device,
		Failures: p.stored.Failures, Cancels: p.stored.Cancels, Resends: p.stored.Resends,
	}
}

// progress returns what is to be stored of a parcel after a try.
func (q *Queue) progress(p *parcel, t *stage.Try) repository.Progress {
	m := t.Message
	next := repository.Progress{
		State: t.State, Device: t.Device, Reason: t.Reason, DueAt: t.DueAt, Woken: m.Woken,
		Attempts: int32(m.Attempt), Resends: t.Resends, Failures: t.Failures, Cancels: t.Cancels,
		History: record.Append(p.stored.History, t.Steps...), Body: p.stored.Body, Meta: p.stored.Meta,
	}
	if !bytes.Equal(m.Body(), p.body) {
		next.Body = present(m.Body())
	}
	if !maps.Equal(m.Meta, p.meta) {
		next.Meta = record.EncodeMeta(m.Meta)
	}
	// Nothing resumes from these states, so what they keep is only for viewing.
	if (t.State == repository.Processed || t.State == repository.Filtered) && next.Body != nil {
		next.Body = q.Stage.Redactor.Bytes(next.Body)
		if limit := q.Settings.HistoryMaxBytes; devices.Size(len(next.Body)) > limit {
			next.FullSize, next.Body = int32(len(next.Body)), next.Body[:limit]
		}
	}
	return next
}

// present keeps an empty body apart from nil, which in storage means none.
func present(body []byte) []byte {
	if body == nil {
		return []byte{}
	}
	return body
}
