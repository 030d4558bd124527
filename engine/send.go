package engine

import (
	"context"
	"encoding/hex"
	"math"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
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
	d.edit(m)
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
	if err := checkRestricted(ctx, d.ID, d.Restricted); err != nil {
		return nil, queue.Sender{}, err
	}
	body, err := q.engine.db.Body(ctx, d.ID, false, math.MaxInt32/2)
	if err == nil && body == nil {
		return nil, queue.Sender{}, erased(d.Summary)
	}
	m := devices.NewMessage(body)
	m.TraceID, m.Key, m.Meta = hex.EncodeToString(d.TraceID[:]), d.Key, record.DecodeMeta(d.Meta)
	m.Restricted = d.Restricted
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

// edit puts the draft's changes into a message.
func (d Draft) edit(m *devices.Message) {
	if d.Key != nil {
		m.Key = *d.Key
	}
	if d.Body != nil {
		m.SetBody(d.Body)
	}
	if d.Meta != nil {
		m.Meta = d.Meta
	}
}

func (q *Queue) enqueue(ctx context.Context, from queue.Sender, m *devices.Message) (id string, duplicate bool, err error) {
	if err := q.CheckLoaded(); err != nil {
		return "", false, err
	}
	if q.queue.Settings.Mode == config.Synchronous {
		from.Content = contentDigest(m)
	}
	waiting, cancel := context.WithTimeout(ctx, enqueueTimeout)
	defer cancel()
	verdict := q.emit(waiting, ctx, from, []*devices.Message{m})[0]
	if verdict.Err != nil {
		return "", false, sendFailure(verdict.Err)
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
