package engine

import (
	"cmp"
	"context"
	"math"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// Search returns the newest messages, over all channels, whose id, trace id,
// source id or any declared field is exactly term. A limit of 0 is 50.
func (e *Engine) Search(ctx context.Context, term string, limit int) ([]repository.Summary, error) {
	limit, err := e.pageSize(limit)
	if err != nil {
		return nil, err
	}
	if term == "" {
		return nil, refuse(ErrInvalid, "say what to search for: a field's value, an id, a trace id or a source's message id")
	}
	messages, err := e.db.Search(ctx, term, limit)
	return veil(ctx, messages), unavailable(err)
}

// A Message is all that is stored of a message, but for its bodies.
type Message struct {
	repository.Summary
	History []record.Step
	// Meta is as received, and FinalMeta as the message left or will resume.
	Meta, FinalMeta devices.Metadata
	// Changed says that the final body is not the one received. FinalSize is
	// its size, and Cut says that only its start was kept.
	Changed, Cut bool
	FinalSize    int32
	// WaitingReason says in a sentence why a waiting message isn't moving.
	WaitingReason string
}

// Message returns one message with its history.
func (e *Engine) Message(ctx context.Context, id string) (*Message, error) {
	d, err := e.db.Message(ctx, parseID(id))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	m := &Message{
		Summary: d.Summary, History: record.Steps(d.History),
		Meta: record.DecodeMeta(d.Meta), FinalMeta: record.DecodeMeta(cmp.Or(d.FinalMeta, d.Meta)),
		Changed: d.Changed, Cut: d.KeptSize < d.FinalSize, FinalSize: d.FinalSize,
	}
	for name, value := range m.FinalMeta {
		value.Data = e.redactor(d.Channel).String(value.Data)
		m.FinalMeta[name] = value
	}
	if m.veil(ctx); !m.State.Waits() {
		return m, nil
	}
	q := e.queues[d.QueueID]
	if q == nil {
		m.WaitingReason = "Its queue is in none of this node's channel files."
		return m, nil
	}
	m.WaitingReason, err = q.messageWaits(ctx, &d.Summary)
	return m, unavailable(err)
}

// longestSecret is how far past a limit a body is read, so that the cut leaves no half of a secret.
const longestSecret = 16 << 10

// Body returns a message's body, or its first limit bytes if limit is above
// 0. It is exactly as received or, if final, as the message left or will
// resume, with secrets redacted.
func (e *Engine) Body(ctx context.Context, id string, final bool, limit int) ([]byte, error) {
	if err := needContent(ctx, "reading a body"); err != nil {
		return nil, err
	}
	d, err := e.db.Message(ctx, parseID(id))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	if limit <= 0 || limit > math.MaxInt32/2 {
		limit = math.MaxInt32 / 2
	}
	body, err := e.db.Body(ctx, d.ID, final, int32(limit+longestSecret))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	if body == nil {
		return nil, refuse(ErrErased, "the body of message %d was erased when it was %s", d.ID, d.State)
	}
	if final && d.Changed {
		body = e.redactor(d.Channel).Bytes(body)
	}
	return body[:min(len(body), limit)], nil
}

func (e *Engine) redactor(channel string) *redact.Redactor {
	if c := e.channel(channel); c != nil {
		return c.Redactor
	}
	return nil
}
