package engine

import (
	"cmp"
	"context"
	"math"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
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
	// Withheld and FinalWithheld say that those versions are restricted, and that the caller may not read them.
	Withheld, FinalWithheld bool
	// Changed says that the final body is not the one received. FinalSize is
	// its size, and Cut says that only its start was kept.
	Changed, Cut bool
	FinalSize    int32
	// WaitingReason says in a sentence why a waiting message isn't moving.
	WaitingReason string
	// Failing is set for a message that waits after an outage or a doubtful failure.
	Failing *PartnerFailure
	// Ahead says that the devices ahead of the queue are part of its way.
	Ahead bool
	// Reached has, for each step of History that sent something, the body that reached its device. For others it is empty.
	Reached []Version
	// QueueGone says that none of this node's channels has its queue, and DeviceGone that its stage lacks the device at which it would resume.
	QueueGone, DeviceGone bool
	// LoadedVersion is that of its channel on this node. It is empty if the queue is gone.
	LoadedVersion string
	// Copies are the newest edited copies of the message.
	Copies []repository.Summary

	destinations map[string]bool
}

const maxCopies = 20

// Message returns one message with its history.
func (e *Engine) Message(ctx context.Context, id string) (*Message, error) {
	m, err := e.message(ctx, parseID(id))
	return m, missing(err, "message", id)
}

func (e *Engine) message(ctx context.Context, id int64) (*Message, error) {
	d, err := e.db.Message(ctx, id)
	if err != nil {
		return nil, err
	}
	m := &Message{
		Summary: d.Summary, History: record.Steps(d.History), Ahead: d.Ahead,
		Meta: record.DecodeMeta(d.Meta), FinalMeta: record.DecodeMeta(cmp.Or(d.FinalMeta, d.Meta)),
		Changed: d.Changed, Cut: d.KeptSize < d.FinalSize, FinalSize: d.FinalSize, destinations: map[string]bool{},
	}
	if d.Unreviewed {
		for i, step := range m.History {
			m.History[i].Restricted = step.Restricted || step.Device != ""
		}
	}
	if m.Copies, err = e.db.Copies(ctx, id, maxCopies); err != nil {
		return nil, err
	}
	q := e.loaded().queues[d.QueueID]
	if m.place(q); q != nil {
		for _, device := range q.channel.devices {
			m.destinations[device.Name] = device.Queue == nil && device.Branch == nil && device.Kind.Role == devices.RoleDestination
		}
	}
	m.Reached, m.Copies = m.reached(), veil(ctx, m.Copies)
	m.withhold(ctx)
	m.veil(ctx)
	switch {
	case !m.State.Waits():
	case q == nil:
		m.WaitingReason = "Its queue is in none of this node's channel files. Put the queue back, or move the message to another."
	case q.unconfirmedEdit() != nil:
		m.WaitingReason = "The channel is stopped, since " + q.unconfirmedEdit().reason() + "."
	case m.DeviceGone:
		m.WaitingReason = "It is to resume at the device " + m.Device + ", which is no longer there. Unless that is put back, its next try errors it, and it can then be requeued to continue at the next device."
	default:
		m.WaitingReason, m.Failing, err = q.messageWaits(ctx, &d.Summary)
	}
	return m, err
}

// Body returns a message's body, or its first limit bytes if limit is above
// 0. It is as received or, if final, as the message left or will resume.
func (e *Engine) Body(ctx context.Context, id string, final bool, limit int) ([]byte, error) {
	if err := needContent(ctx, "reading a body"); err != nil {
		return nil, err
	}
	d, err := e.db.Message(ctx, parseID(id))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	if d.Erased {
		return nil, erased(d.Summary)
	}
	// Deciding what to read here keeps out a final body that is stored between the two reads.
	final = final && d.Changed
	if err := checkRestricted(ctx, d.ID, d.Restricted || final && d.FinalRestricted); err != nil {
		return nil, err
	}
	if limit <= 0 || limit > math.MaxInt32/2 {
		limit = math.MaxInt32 / 2
	}
	body, err := e.db.Body(ctx, d.ID, final, int32(limit))
	if err != nil {
		return nil, missing(err, "message", id)
	}
	if body == nil {
		return nil, erased(d.Summary)
	}
	if final && !seesRestricted(ctx) {
		// The message may have moved on, and been restricted, since it was checked.
		if d, err = e.db.Message(ctx, d.ID); err != nil {
			return nil, missing(err, "message", id)
		}
		if err := checkRestricted(ctx, d.ID, d.FinalRestricted); err != nil {
			return nil, err
		}
	}
	return body, nil
}

func erased(m repository.Summary) error {
	return refuse(ErrErased, "the body of message %d was erased when it was %s", m.ID, m.State)
}
