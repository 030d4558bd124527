package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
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
	// Leaving says that it will be errored or shelved when the try in flight ends.
	Leaving bool
}

// waits says why a queue isn't moving. head is its first queued message, if it has one.
func (q *Queue) waits(ctx context.Context, s *QueueStatus, head *repository.Summary) (string, *Blocker, error) {
	if q.gone != nil {
		return q.gone.reason(), nil, nil
	}
	if reason := q.stopped(&s.QueueStatus); reason != "" {
		return reason, nil, nil
	}
	stalls, err := q.stalls(ctx, head != nil)
	if err != nil {
		return "", nil, err
	}
	if head == nil {
		return cmp.Or(stallOfAll(ctx, stalls, 1), q.idle(&s.QueueStatus)), nil, nil
	}
	reason, blocker, err := q.blockage(ctx, head, s.Failing)
	if reason != "" {
		// Where a message stops only its own key, what stops the others is said too.
		others := stallOfAll(ctx, slices.DeleteFunc(stalls, func(s repository.Stall) bool { return s.Message == head.ID }), math.MaxInt64)
		return joinSentences(reason, others), blocker, err
	}
	return cmp.Or(stallOfAll(ctx, stalls, head.ID), q.throttled()), nil, err
}

// blockage says what stands in the way of a queue's first message and, if that is no partner, of the first that waits for one.
func (q *Queue) blockage(ctx context.Context, head *repository.Summary, failing []PartnerFailure) (text string, blocker *Blocker, err error) {
	told := []*repository.Summary{head}
	next := slices.IndexFunc(failing, func(f PartnerFailure) bool { return !f.NextTry.IsZero() })
	if next >= 0 && !waitsForPartner(head) && failing[next].Message != head.ID {
		told = append(told, failing[next].summary)
	}
	for _, m := range told {
		reason, blamed, err := q.stuck(ctx, m)
		if err != nil {
			return "", nil, err
		}
		if reason != "" {
			text = joinSentences(text, fmt.Sprintf("Message %d is %s", m.ID, reason))
			blocker = cmp.Or(blocker, blamed)
		}
	}
	return text, blocker, nil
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

// messageWaits says why a waiting message isn't moving, and how it waits for a partner if it does.
func (q *Queue) messageWaits(ctx context.Context, m *repository.Summary) (string, *PartnerFailure, error) {
	if m.State == repository.Delayed {
		return fmt.Sprintf("The device %s has delayed it until %s.", m.Device, clock(m.DueAt)), nil, nil
	}
	statuses, err := q.engine.db.Statuses(ctx, []repository.QueueID{q.queue.ID})
	if err != nil {
		return "", nil, err
	}
	status := new(statuses[q.queue.ID])
	reason, err := q.queuedWaits(ctx, status, m)
	if err != nil || !waitsForPartner(m) {
		return reason, nil, err
	}
	failures, err := q.partnerFailures(ctx, status, []repository.Summary{*m})
	return reason, failureAt(failures, m.Device), err
}

func (q *Queue) queuedWaits(ctx context.Context, s *repository.QueueStatus, m *repository.Summary) (string, error) {
	if reason := q.stopped(s); reason != "" {
		return reason, nil
	}
	if reason, _, err := q.stuck(ctx, m); reason != "" || err != nil {
		return "It is " + reason, err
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

// stuck says what stands in a queued message's way, in sentences of which the first follows "it is".
func (q *Queue) stuck(ctx context.Context, m *repository.Summary) (string, *Blocker, error) {
	o, err := q.obstacles(ctx, m)
	switch {
	case err != nil:
		return "", nil, err
	case o.KeyPause != nil:
		return fmt.Sprintf("waiting for its key %q, which was %s.", m.Key, paused(o.KeyPause)), nil, nil
	case o.HeldBy != 0:
		return fmt.Sprintf("held behind the errored message %d, until that is requeued, shelved or purged.", o.HeldBy), &Blocker{ID: o.HeldBy}, nil
	case o.First >= m.ID, hasSetback(m) && m.Doubt == nil:
		return q.blocks(ctx, m, o)
	}
	first, err := q.summaries(ctx, o.First)
	if err != nil {
		return "", nil, err
	}
	if len(first) > 0 && hasSetback(&first[0]) {
		reason, blocker, err := q.blocks(ctx, &first[0], o)
		return joinSentences(fmt.Sprintf("behind message %d, which is %s", o.First, reason), triedAhead(ctx, m)), blocker, err
	}
	if hasSetback(m) {
		return fmt.Sprintf("behind message %d. %s", o.First, triedAhead(ctx, m)), nil, nil
	}
	return "", nil, nil
}

// triedAhead is a sentence for a message that has been tried while an earlier one waits. For any other it is empty.
func triedAhead(ctx context.Context, m *repository.Summary) string {
	if !hasSetback(m) {
		return ""
	}
	text := keepsItsPlace(m.ID)
	if m.Doubt.At.IsZero() {
		return text
	}
	return fmt.Sprintf("%s Its own try ended at the device %s (%s).", text, m.Device, lastAnswer(ctx, m))
}

// blocks is [Queue.setback] for a message that an operator may have asked to skip or error.
func (q *Queue) blocks(ctx context.Context, m *repository.Summary, o repository.Obstacles) (string, *Blocker, error) {
	reason, err := q.setback(ctx, m, o)
	if err != nil || reason == "" || !retries(m) || queue.IsFullReason(m.Reason) {
		return reason, nil, err
	}
	wish, err := q.engine.db.Wished(ctx, q.queue.ID, m.ID)
	switch wish {
	case repository.WishSkip:
		reason = "to be skipped, unless the try in flight gets it through."
	case repository.WishError:
		reason = "to be errored, unless the try in flight gets it through."
	case repository.NoWish, repository.WishRetry:
	}
	return reason, &Blocker{ID: m.ID, Attempts: m.Attempts, Leaving: wish >= repository.WishError}, err
}

// hasSetback reports whether a queued message's own last try ran into something.
func hasSetback(m *repository.Summary) bool { return m.State == repository.Queued && m.Reason != "" }

// setback says what that was, as [Queue.stuck] does.
func (q *Queue) setback(ctx context.Context, m *repository.Summary, o repository.Obstacles) (string, error) {
	switch {
	case !hasSetback(m):
		return "", nil
	case m.DueAt.IsZero(), queue.IsFullReason(m.Reason):
		return "waiting to be handed over, because " + m.Reason + ".", nil
	case m.Doubt != nil && m.Doubt.At.IsZero():
		return "in its place again, after it was tried ahead of its turn; " + nextTry(m) + ".", nil
	}
	text := fmt.Sprintf("retrying the device %s after attempt %d (%s); %s.", m.Device, m.Attempts, lastAnswer(ctx, m), nextTry(m))
	failure, err := q.partnerFailure(ctx, m, o)
	if failure == nil {
		return joinSentences(text, givingUp(m.ID, q.giveUpAt(m))), err
	}
	return joinSentences(text, failure.Explanation()), err
}

func nextTry(m *repository.Summary) string {
	if time.Since(m.DueAt) > time.Second {
		return "the next try has been due since " + clock(m.DueAt)
	}
	return "the next try is at " + clock(m.DueAt)
}

func paused(p *repository.Pause) string { return "paused " + byWhom(p) }

func byWhom(p *repository.Pause) string {
	if p.Reason == "" {
		return fmt.Sprintf("by %s at %s", p.By, clock(p.At))
	}
	return fmt.Sprintf("by %s at %s (%s)", p.By, clock(p.At), p.Reason)
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
