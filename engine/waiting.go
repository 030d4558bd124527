package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

// A Blocker is a message that others wait for: one that is retrying, or an error that holds its key.
type Blocker struct {
	ID int64
	// Attempts is how often one that is retrying has been tried. It is 0 for an error.
	Attempts int32
	// Skipping says that it will be shelved when the try in flight ends.
	Skipping bool
}

// waits says why a queue isn't moving. head is its first queued message, if it has one.
func (q *Queue) waits(ctx context.Context, s *repository.QueueStatus, head *repository.Summary) (string, *Blocker, error) {
	if q.gone != nil {
		return q.gone.reason(), nil, nil
	}
	if reason := q.stopped(s); reason != "" {
		return reason, nil, nil
	}
	stalls, err := q.stalls(ctx, head != nil)
	if err != nil {
		return "", nil, err
	}
	if head == nil {
		return cmp.Or(stallOfAll(ctx, stalls, 1), q.idle(s)), nil, nil
	}
	reason, blocker, err := q.stuck(ctx, head)
	if reason != "" {
		// Where the first message stops only its own key, what stops the others is said too.
		others := stallOfAll(ctx, slices.DeleteFunc(stalls, func(s repository.Stall) bool { return s.Message == head.ID }), math.MaxInt64)
		return strings.TrimSpace(fmt.Sprintf("Message %d is %s. %s", head.ID, reason, others)), blocker, err
	}
	return cmp.Or(stallOfAll(ctx, stalls, head.ID), q.throttled()), nil, err
}

// idle says why a queue has no queued message, unless that is just for want of traffic.
func (q *Queue) idle(s *repository.QueueStatus) string {
	source := q.channel.devices[0]
	switch {
	case s.SourcePause != nil && source.Kind.Role == devices.RoleSource && q == q.channel.queues[0]:
		return fmt.Sprintf("The source %s was %s.", source.Name, paused(s.SourcePause))
	case !s.NextDue.IsZero():
		return fmt.Sprintf("Only delayed messages are waiting; the first returns at %s.", clock(s.NextDue))
	}
	return ""
}

// messageWaits says why a waiting message isn't moving.
func (q *Queue) messageWaits(ctx context.Context, m *repository.Summary) (string, error) {
	if m.State == repository.Delayed {
		return fmt.Sprintf("The device %s has delayed it until %s.", m.Device, clock(m.DueAt)), nil
	}
	statuses, err := q.engine.db.Statuses(ctx, []repository.QueueID{q.queue.ID})
	if err != nil {
		return "", err
	}
	if reason := q.stopped(new(statuses[q.queue.ID])); reason != "" {
		return reason, nil
	}
	if reason, _, err := q.stuck(ctx, m); reason != "" || err != nil {
		return "It is " + reason + ".", err
	}
	if reason, err := q.messageStall(ctx, m); reason != "" || err != nil {
		return reason, err
	}
	return cmp.Or(q.throttled(), "Nothing holds it up: it is being processed, or waiting for its turn."), nil
}

// stopped says what keeps the whole queue from starting any message.
func (q *Queue) stopped(s *repository.QueueStatus) string {
	until, disabled := q.queue.Disabled(time.Now())
	switch {
	case s.Stop != nil:
		return "The channel was stopped " + byWhom(s.Stop) + "."
	case s.Pause != nil:
		return "The queue was " + paused(s.Pause) + "."
	case disabled && until.IsZero():
		return "The queue is disabled in its channel file."
	case disabled:
		return "The queue is disabled until " + clock(until) + "."
	case s.Owner == "" && s.Head != 0:
		return "No node is dispatching the queue."
	}
	return ""
}

func (q *Queue) throttled() string {
	if gap := q.queue.Gap(time.Now()); gap > 0 {
		return "The queue is throttled to one message every " + units.FormatDuration(gap) + "."
	}
	return ""
}

// stuck says, to follow "it is", what stands in a queued message's way.
func (q *Queue) stuck(ctx context.Context, m *repository.Summary) (string, *Blocker, error) {
	o, err := q.engine.db.Obstacles(ctx, q.queue.ID, m.ID, m.Key, q.queue.Settings.Concurrency == 1)
	switch {
	case err != nil:
		return "", nil, err
	case o.KeyPause != nil:
		return fmt.Sprintf("waiting for its key %q, which was %s", m.Key, paused(o.KeyPause)), nil, nil
	case o.HeldBy != 0:
		return fmt.Sprintf("held behind the errored message %d, until that is requeued, shelved or purged", o.HeldBy), &Blocker{ID: o.HeldBy}, nil
	case o.First >= m.ID || setback(ctx, m) != "":
		return q.blocks(ctx, m)
	}
	first, err := q.summaries(ctx, o.First)
	if len(first) == 0 || setback(ctx, &first[0]) == "" {
		return "", nil, err
	}
	reason, blocker, err := q.blocks(ctx, &first[0])
	return fmt.Sprintf("behind message %d, which is %s", o.First, reason), blocker, err
}

// blocks is [setback] for a stored message, which an operator may have asked to skip.
func (q *Queue) blocks(ctx context.Context, m *repository.Summary) (reason string, b *Blocker, err error) {
	reason = setback(ctx, m)
	if reason == "" || !retries(m) || queue.IsFullReason(m.Reason) {
		return reason, nil, nil
	}
	b = &Blocker{ID: m.ID, Attempts: m.Attempts}
	if _, b.Skipping, err = q.engine.db.Wished(ctx, q.queue.ID, m.ID); b.Skipping {
		reason = "to be skipped, unless the try in flight gets it through"
	}
	return reason, b, err
}

// setback says, to follow "it is", what a message's own last try ran into.
func setback(ctx context.Context, m *repository.Summary) string {
	switch {
	case m.State != repository.Queued || m.Reason == "":
		return ""
	case m.DueAt.IsZero(), queue.IsFullReason(m.Reason):
		return "waiting to be handed over, because " + m.Reason
	}
	cause := m.Reason
	if veiled(ctx) {
		cause = hidden
	}
	return fmt.Sprintf("retrying the device %s after attempt %d (%s); the next try is at %s", m.Device, m.Attempts, cause, clock(m.DueAt))
}

func paused(p *repository.Pause) string { return "paused " + byWhom(p) }

func byWhom(p *repository.Pause) string {
	if p.Reason == "" {
		return fmt.Sprintf("by %s at %s", p.By, clock(p.At))
	}
	return fmt.Sprintf("by %s at %s (%s)", p.By, clock(p.At), p.Reason)
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
