package engine

import (
	"bytes"
	"context"
	"encoding/hex"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// enqueueTimeout is how long Enqueue waits for the database, or for a synchronous queue's lane.
const enqueueTimeout = 10 * time.Second

// Enqueue stores a message in the queue, past any devices ahead of it. A
// SourceID that the queue has been given before makes it a duplicate. It is
// refused at a full quota. A synchronous queue processes it first, under ctx.
func (q *Queue) Enqueue(ctx context.Context, m *devices.Message) (id string, duplicate bool, err error) {
	return q.enqueue(ctx, queue.Sender{}, m)
}

// A Draft is a message that an operator has written. In a copy, a nil Body, Key or Meta stays as in the original.
type Draft struct {
	// CopyOf, unless empty, is the id of the original.
	CopyOf string
	Body   []byte
	Key    *string
	Meta   devices.Metadata
	// Token, unless empty, makes the same draft sent twice count once.
	Token string
	// Trace is the sender's. A copy stays in its original's.
	Trace devices.TraceContext
}

// Send stores a draft as [Queue.Enqueue] does. A copy joins its original's
// trace, starts where that did, and passes the queue's dedup. The id is empty
// if the copy only set off a device that fetches messages.
func (q *Queue) Send(ctx context.Context, d Draft) (id string, duplicate bool, err error) {
	m, from := devices.NewMessage(nil), queue.Sender{}
	if d.CopyOf != "" {
		if m, from, err = q.original(ctx, d.CopyOf); err != nil {
			return "", false, err
		}
	}
	if err := q.edit(m, d); err != nil {
		return "", false, err
	}
	if d.CopyOf == "" {
		m.JoinTrace(d.Trace)
		m.JoinTrace(devices.TraceInMeta(m.Meta))
	}
	if m.SourceID = d.Token; d.Token != "" && d.CopyOf != "" {
		m.SourceID = d.CopyOf + "/" + d.Token
	}
	return q.enqueue(ctx, from, m)
}

// original returns a message as it was received, and the sender of a copy of it.
func (q *Queue) original(ctx context.Context, id string) (*devices.Message, queue.Sender, error) {
	d, err := q.engine.db.Message(ctx, parseID(id))
	if err != nil {
		return nil, queue.Sender{}, missing(err, "message", id)
	}
	if err := q.CanCopy(d.Summary); err != nil {
		return nil, queue.Sender{}, err
	}
	body, err := q.engine.db.Body(ctx, d.ID, false, math.MaxInt32/2)
	if err == nil && body == nil {
		return nil, queue.Sender{}, erased(d.Summary)
	}
	m := devices.NewMessage(body)
	m.TraceID, m.Key, m.Meta = hex.EncodeToString(d.TraceID[:]), d.Key, record.DecodeMeta(d.Meta)
	return m, queue.Sender{Source: repository.CopySource, Ahead: d.Ahead, Parent: d.ID}, missing(err, "message", id)
}

// CanCopy says why an edited copy of a message cannot be sent to the queue, or is nil.
func (q *Queue) CanCopy(m repository.Summary) error {
	switch {
	case m.QueueID != q.queue.ID:
		return refuse(ErrInvalid, "message %d is in %s/%s, and an edited copy goes to the queue of its original", m.ID, m.Channel, m.Queue)
	case m.Erased:
		return erased(m)
	}
	return nil
}

// edit puts a draft's changes into a message. What comes back as it was shown, with its secrets masked, is no change.
func (q *Queue) edit(m *devices.Message, d Draft) error {
	if d.Key != nil && *d.Key != m.Key {
		if m.Key = *d.Key; strings.Contains(m.Key, redact.Mask) {
			return masked("the key")
		}
	}
	if d.Body != nil && !bytes.Equal(d.Body, q.engine.redactor.Bytes(m.Body())) {
		if mask := []byte(redact.Mask); bytes.Count(d.Body, mask) > bytes.Count(m.Body(), mask) {
			return masked("the body")
		}
		m.SetBody(d.Body)
	}
	if d.Meta == nil {
		return nil
	}
	meta, shown := maps.Clone(d.Meta), q.engine.redactMeta(m.Meta)
	for name, value := range d.Meta {
		if was, had := shown[name]; had && was == value {
			meta[name] = m.Meta[name]
		} else if strings.Count(value.Data, redact.Mask) > strings.Count(m.Meta[name].Data, redact.Mask) {
			return masked("the metadata " + name)
		}
	}
	m.Meta = meta
	return nil
}

func masked(what string) error {
	return refuse(ErrInvalid, "%.100s holds %s, which stands for a secret and is not content; replace it or take it out", what, redact.Mask)
}

func (q *Queue) enqueue(ctx context.Context, from queue.Sender, m *devices.Message) (id string, duplicate bool, err error) {
	if err := q.CheckLoaded(); err != nil {
		return "", false, err
	}
	waiting, cancel := context.WithTimeout(ctx, enqueueTimeout)
	defer cancel()
	verdict := q.emit(waiting, ctx, from, []*devices.Message{m})[0]
	if verdict.Err != nil {
		return "", false, refuse(kindOf(verdict.Err, ErrUnavailable), "%v", verdict.Err)
	}
	return verdict.ID, verdict.Duplicate, nil
}

// An Entrance is what a queue does with a message that is sent to it.
type Entrance struct {
	// Ahead is the first device ahead of the queue, if there is one.
	Ahead string
	// Dedups says that the queue has a dedup key, and Orders that it works out each message's key for itself.
	Dedups, Orders bool
}

// Entrance describes the way into the queue.
func (q *Queue) Entrance() Entrance {
	e := Entrance{Dedups: q.queue.Settings.Dedup != nil, Orders: q.queue.Settings.OrderBy != nil}
	if stage := q.queue.Stage; stage.Ahead > 0 {
		e.Ahead = stage.Devices[0].Name
	}
	return e
}
