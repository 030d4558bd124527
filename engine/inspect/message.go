package inspect

import (
	"context"
	"math"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/search"
)

// A Message is all that is stored of a message, except its bodies.
type Message struct {
	record.Summary
	History []record.Step
	// Meta is as received, and FinalMeta as the message left or will resume.
	Meta, FinalMeta devices.Metadata
	// Withheld and FinalWithheld say that those versions are restricted, and that the caller may not read them.
	Withheld, FinalWithheld bool
	// Changed says that the final body is not the one received. FinalSize is
	// its size, and Cut says that only its start was kept.
	Changed, Cut bool
	FinalSize    int32
	// WaitingReason says in a sentence why a waiting message isn't moving.
	WaitingReason string
	// Blocker is the message that it waits for, if an operator can retry, error or skip that. It may be the message itself.
	Blocker *Blocker
	// Failing is set for a message that waits after an outage or a doubtful failure.
	Failing *PartnerFailure
	// RunsPreQueue says that the devices before the queue are part of its path.
	RunsPreQueue bool
	// IsFile says that the message stands for a file that a split has read directly. It never had a body.
	IsFile bool
	// Sent has the body that each step of History sent.
	Sent []SentBody
	// QueueOrphaned says that its queue is orphaned.
	QueueOrphaned bool
	// DeviceRemoved says that the device at which it would resume has been removed.
	DeviceRemoved bool
	// LoadedVersion is that of its channel on this node. It is empty if the queue is orphaned.
	LoadedVersion string
	// Copies are the newest edited copies of the message.
	Copies []record.Summary
	// FixPurged says that the fix which has replaced the message is no longer stored.
	FixPurged bool

	destinations map[string]bool
}

const maxCopies = 20

// Message returns one message with its history.
func (in *Inspector) Message(ctx context.Context, id string) (*Message, error) {
	m, err := in.message(ctx, cursor.ParseID(id))
	return m, errs.Lookup(err, "message", id)
}

func (in *Inspector) message(ctx context.Context, id int64) (*Message, error) {
	d, err := search.Message(ctx, in.db, id)
	if err != nil {
		return nil, err
	}
	m := in.policy.message(d)
	m.RunsPreQueue = d.RunsPreQueue
	m.IsFile = d.Erased && d.Size == 0 && !d.IsSourceFault() && !slices.Contains([]string{"", "0"}, record.DecodeMeta(d.Meta)["file_size"].Data)
	m.Changed = d.Changed
	m.Cut = d.KeptSize < d.FinalSize
	m.FinalSize = d.FinalSize
	copies, err := search.Copies(ctx, in.db, id, maxCopies)
	if err != nil {
		return nil, err
	}
	m.Copies = references(copies)
	if m.ReplacedBy != 0 {
		fixes, err := search.Summaries(ctx, in.db, []record.QueueID{m.QueueID}, []int64{m.ReplacedBy})
		if err != nil {
			return nil, err
		}
		m.FixPurged = len(fixes) == 0
	}

	q := in.snapshot().Queues[d.QueueID]
	m.QueueOrphaned = q == nil
	steps := record.Steps(d.History)
	if q != nil {
		m.compareWith(q)
		useCurrentNames(steps, q.Channel)
	}
	m.findSentBodies(steps)
	switch {
	case !m.State.Waits():
	case q == nil:
		m.WaitingReason = "Its queue is in none of this node's channel files. Put the queue back, or move the message to another."
	case q.Channel.Unconfirmed() != nil:
		m.WaitingReason = "The channel is stopped, since " + q.Channel.Unconfirmed().Reason() + "."
	case m.DeviceRemoved:
		m.WaitingReason = "It cannot resume, because the device " + m.Device + " was removed. " +
			"Unless that is put back, its next try errors it, and it can then be requeued to continue at the next device."
	default:
		err = explainer{in.view(q)}.explainMessage(ctx, m, &d.Summary)
	}
	return m, err
}

// compareWith notes how the message relates to its queue as that is loaded now.
func (m *Message) compareWith(q *engine.Queue) {
	c := q.Channel
	m.LoadedVersion = c.Version
	resumes := m.State != record.Processed && m.State != record.Filtered && !m.IsSourceFault()
	m.DeviceRemoved = resumes && !c.Order.Resumes(q.Stage.IDs.Of(q.Name), m.ResumePoint)
	m.Device = c.Layout.CurrentName(m.Device)
	useCurrentNames(m.History, c)
	m.destinations = map[string]bool{}
	for _, d := range c.OpenDevices {
		m.destinations[d.Name] = d.Queue == nil && d.Branch == nil && d.Kind.Role == devices.RoleDestination
	}
}

// useCurrentNames gives the devices in a history the names that the loaded file has for them.
func useCurrentNames(steps []record.Step, c *engine.Channel) {
	for i := range steps {
		steps[i].Device = c.Layout.CurrentName(steps[i].Device)
	}
}

// Body returns a message's body, or its first limit bytes if limit is above
// 0. It is as received or, if final, as the message left or will resume.
func (in *Inspector) Body(ctx context.Context, id string, final bool, limit int) ([]byte, error) {
	if err := in.policy.requireContent("reading a body"); err != nil {
		return nil, err
	}
	d, err := search.Message(ctx, in.db, cursor.ParseID(id))
	if err != nil {
		return nil, errs.Lookup(err, "message", id)
	}
	if d.Erased {
		return nil, errErased(d.Summary)
	}
	// Decide here which body to read. Otherwise a final body that is stored after the check could be returned unchecked.
	final = final && d.Changed
	restricted := d.Restricted || (final && d.FinalRestricted)
	if err := in.policy.requireVersion(d.ID, restricted); err != nil {
		return nil, err
	}
	if limit <= 0 || limit > math.MaxInt32/2 {
		limit = math.MaxInt32 / 2
	}
	body, err := search.Body(ctx, in.db, d.ID, final, int32(limit))
	if err != nil {
		return nil, errs.Lookup(err, "message", id)
	}
	if body == nil {
		return nil, errErased(d.Summary)
	}
	if final && !in.policy.seesRestricted() {
		// The message may have moved on, and been restricted, since it was checked.
		d, err = search.Message(ctx, in.db, d.ID)
		if err != nil {
			return nil, errs.Lookup(err, "message", id)
		}
		if err := in.policy.requireVersion(d.ID, d.FinalRestricted); err != nil {
			return nil, err
		}
	}
	return body, nil
}

// errErased is the error for an operation that needs a body which was erased.
func errErased(m record.Summary) error {
	return errs.New(errs.ErrErased, "the body of message %d was erased when it was %s", m.ID, m.State)
}

// Original returns a message of the queue as it was received, for an edited copy of it.
func (q *Queue) Original(ctx context.Context, id string) (*record.Message, error) {
	if err := q.policy.requireContent("copying a message"); err != nil {
		return nil, err
	}
	d, err := search.Message(ctx, q.db, cursor.ParseID(id))
	if err != nil {
		return nil, errs.Lookup(err, "message", id)
	}
	if err := q.CanCopy(d.Summary); err != nil {
		return nil, err
	}
	body, err := q.in.Body(ctx, id, false, 0)
	if err != nil {
		return nil, err
	}
	return &record.Message{
		ID: d.ID, TraceID: d.TraceID, Key: d.Key, Body: body, Meta: d.Meta,
		Restricted: d.Restricted, RunsPreQueue: d.RunsPreQueue,
	}, nil
}

// CanCopy returns an error if an edited copy of the message cannot be sent to the queue.
func (q *Queue) CanCopy(m record.Summary) error {
	switch {
	case m.QueueID != q.ID:
		return errs.New(errs.ErrInvalid, "message %d is in %s/%s, and an edited copy goes to the queue of its original",
			m.ID, m.Channel, m.Queue)
	case m.Erased:
		return errErased(m)
	}
	return nil
}
