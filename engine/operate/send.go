package operate

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

// enqueueTimeout is how long Enqueue waits for the database, or for a synchronous queue's lane.
const enqueueTimeout = 10 * time.Second

// Enqueue stores a message in the queue, past any devices before it. A
// SourceID that the queue has been given before makes it a duplicate. It is
// refused at a full quota. A synchronous queue processes it first, under ctx.
func (q *Queue) Enqueue(ctx context.Context, m *devices.Message) (id string, duplicate bool, err error) {
	sent, err := q.submit(ctx, queue.Caller{}, m)
	return sent.ID, sent.Duplicate, err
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
	// By is the operator. It goes in the history of the message that a fix replaces.
	By string
	// MustReplace refuses a copy whose original is not replaceable, for a sender who was told that it is.
	MustReplace bool
}

// Sent is the result of sending a message.
type Sent struct {
	// ID is empty if an edited copy only triggered a device that fetches messages.
	ID string
	// Duplicate says that an earlier request has stored the message. Arrival is then empty.
	Duplicate bool
	// Replaced says that the message is a fix, and that its original is closed.
	Replaced bool
	queue.Arrival
}

// Send stores a draft as [Queue.Enqueue] does. A copy joins its original's trace, starts where that did, and passes
// the queue's dedup. If the original is replaceable, the copy closes it and takes its position:
// see [record.Summary.IsReplaceable].
func (q *Queue) Send(ctx context.Context, d Draft) (Sent, error) {
	if d.CopyOf != "" {
		return q.sendCopy(ctx, d)
	}
	m := devices.NewMessage(nil)
	if err := d.edit(m); err != nil {
		return Sent{}, errs.New(errs.ErrInvalid, "the body cannot be written in its charset: %v", err)
	}
	m.JoinTrace(d.Trace)
	m.JoinTrace(devices.TraceInMeta(m.Meta))
	m.SourceID = d.sourceID()
	return q.submit(ctx, queue.Caller{}, m)
}

// sourceID returns the source id of the draft's message. The same token may be used for copies of different originals.
func (d Draft) sourceID() string {
	if d.Token == "" || d.CopyOf == "" {
		return d.Token
	}
	return d.CopyOf + "/" + d.Token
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

// submit gives one message to the queue. For a fix it may fail with [repository.ErrStale].
func (q *Queue) submit(ctx context.Context, from queue.Caller, m *devices.Message) (sent Sent, err error) {
	if err := q.CheckLoaded(); err != nil {
		return Sent{}, err
	}
	from.OnArrival = func(_ string, a queue.Arrival) { sent.Arrival = a }
	if q.Config().Mode == config.Synchronous {
		from.IdempotencySalt = contentDigest(m)
	}
	waiting, cancel := context.WithTimeout(ctx, enqueueTimeout)
	defer cancel()
	verdict := q.Loaded.Submit(waiting, ctx, from, []*devices.Message{m})[0]
	noteSent(ctx, from.Parent, verdict)
	if errors.Is(verdict.Err, repository.ErrStale) {
		return Sent{}, verdict.Err
	}
	if verdict.Err != nil {
		return Sent{}, sendFailure(verdict.Err)
	}
	sent.ID = verdict.ID
	sent.Duplicate = verdict.Duplicate
	return sent, nil
}

// An IntakeInfo is what a queue does with a message that is sent to it.
type IntakeInfo struct {
	// FirstPreQueueDevice is the first device before the queue, if there is one.
	FirstPreQueueDevice string
	// Dedups says that the queue has a dedup key, and Orders that it works out each message's key for itself.
	Dedups, Orders bool
	// Expands says that a device before the queue can turn a message into several.
	Expands bool
}

// IntakeInfo describes what the queue does with a message that is sent to it.
func (q *Queue) IntakeInfo() IntakeInfo {
	e := IntakeInfo{Dedups: q.Config().Dedup != nil, Orders: q.Config().OrderBy != nil}
	if q.Loaded != nil && q.Loaded.Stage.PreQueueCount > 0 {
		e.FirstPreQueueDevice = q.Loaded.Stage.Devices[0].Name
		e.Expands = q.Loaded.Stage.Devices[q.Loaded.Stage.PreQueueCount-1].Expander != nil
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
	_, err = q.submit(ctx, queue.Caller{Sender: record.AlertNotice}, m)
	return err
}
