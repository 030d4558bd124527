package operate

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/record"
)

// enqueueTimeout is how long Enqueue waits for the database, or for a synchronous queue's lane.
const enqueueTimeout = 10 * time.Second

// Enqueue stores a message in the queue, past any devices before it. A
// SourceID that the queue has been given before makes it a duplicate. It is
// refused at a full quota. A synchronous queue processes it first, under ctx.
func (q *Queue) Enqueue(ctx context.Context, m *devices.Message) (id string, duplicate bool, err error) {
	return q.enqueue(ctx, queue.Caller{}, m)
}

// A Draft is a message that an operator has written. In a copy, a nil Body, Key or Meta stays as in the original.
type Draft struct {
	// CopyOf, unless empty, is the id of the original.
	CopyOf string
	Body   []byte
	// IsText says that Body was typed. A copy then has it in the charset of its original.
	IsText bool
	// Charset is the one that the request states for Body, or "".
	Charset string
	Key     *string
	Meta    devices.Metadata
	// Token, unless empty, makes the same draft sent twice count once.
	Token string
	// Trace is the sender's. A copy stays in its original's.
	Trace devices.TraceContext
}

// Send stores a draft as [Queue.Enqueue] does. A copy joins its original's
// trace, starts where that did, and passes the queue's dedup. The id is empty
// if the copy only triggered a device that fetches messages.
func (q *Queue) Send(ctx context.Context, d Draft) (id string, duplicate bool, err error) {
	m := devices.NewMessage(nil)
	from := queue.Caller{}
	if d.CopyOf != "" {
		original, err := q.Unaudited().Original(ctx, d.CopyOf)
		if err != nil {
			return "", false, err
		}
		m = original.AsCopy()
		from = queue.Caller{Sender: record.EditedCopy, RunsPreQueue: original.RunsPreQueue, Parent: original.ID}
	}
	if err := d.edit(m); err != nil {
		return "", false, errs.New(errs.ErrInvalid, "the body cannot be written in the charset of its original: %v", err)
	}
	if d.CopyOf == "" {
		m.JoinTrace(d.Trace)
		m.JoinTrace(devices.TraceInMeta(m.Meta))
	}
	m.SourceID = d.Token
	if d.Token != "" && d.CopyOf != "" {
		m.SourceID = d.CopyOf + "/" + d.Token
	}
	return q.enqueue(ctx, from, m)
}

// edit puts the draft's changes into a message.
func (d Draft) edit(m *devices.Message) error {
	if d.Key != nil {
		m.Key = *d.Key
	}
	if d.Meta != nil {
		m.Meta = d.Meta
	}
	if d.Body == nil {
		return nil
	}
	original, err := formats.CharsetOf(m.Body(), m.Charset())
	switch {
	case !d.IsText:
		m.SetBytes(d.Body)
		formats.SetCharset(m, d.Charset)
	case err != nil || original.IsUTF8():
		formats.SetText(m, d.Body)
	default:
		// A split may have the same charset as a setting, and would misread UTF-8.
		body, err := formats.Encode(d.Body, original)
		m.SetBody(body)
		m.SetMeta(devices.CharsetEntry, devices.Text(original.String()))
		return err
	}
	return nil
}

func (q *Queue) enqueue(ctx context.Context, from queue.Caller, m *devices.Message) (id string, duplicate bool, err error) {
	if err := q.CheckLoaded(); err != nil {
		return "", false, err
	}
	if q.Config().Mode == config.Synchronous {
		from.IdempotencySalt = contentDigest(m)
	}
	waiting, cancel := context.WithTimeout(ctx, enqueueTimeout)
	defer cancel()
	verdict := q.Loaded.Submit(waiting, ctx, from, []*devices.Message{m})[0]
	noteSent(ctx, from.Parent, verdict)
	if verdict.Err != nil {
		return "", false, sendFailure(verdict.Err)
	}
	return verdict.ID, verdict.Duplicate, nil
}

// An IntakeInfo is what a queue does with a message that is sent to it.
type IntakeInfo struct {
	// FirstPreQueueDevice is the first device before the queue, if there is one.
	FirstPreQueueDevice string
	// Dedups says that the queue has a dedup key, and Orders that it works out each message's key for itself.
	Dedups, Orders bool
}

// IntakeInfo describes what the queue does with a message that is sent to it.
func (q *Queue) IntakeInfo() IntakeInfo {
	e := IntakeInfo{Dedups: q.Config().Dedup != nil, Orders: q.Config().OrderBy != nil}
	if q.Loaded != nil && q.Loaded.Stage.PreQueueCount > 0 {
		e.FirstPreQueueDevice = q.Loaded.Stage.Devices[0].Name
	}
	return e
}

// Room is the [devices.Memory] for bodies that the API receives for the queue.
func (q *Queue) Room(ctx context.Context, size devices.Size) (devices.Hold, error) {
	if err := q.CheckLoaded(); err != nil {
		return nil, err
	}
	return q.Loaded.APIMemory.Take(ctx, size)
}

// SendNotice stores the notice of an alert in the queue at an address, which may have been renamed since.
func (o *Operator) SendNotice(ctx context.Context, address string, m *devices.Message) error {
	target, err := o.engine.Snapshot().QueueOnceAt(address)
	if err != nil {
		return err
	}
	q, err := o.Queue(target.Channel.Name, target.Name)
	if err != nil {
		return err
	}
	_, _, err = q.enqueue(ctx, queue.Caller{Sender: record.AlertNotice}, m)
	return err
}
