package inspect

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// A Blocker is a message that others wait for: one that is retrying, or an error that holds its key.
type Blocker struct {
	ID int64
	// Attempts is how often one that is retrying has been tried. It is 0 for an error.
	Attempts int32
	// Leaving says that it will be errored or shelved when the attempt in flight ends.
	Leaving bool
}

// An explainer says why a queue or a message is waiting.
type explainer struct{ *Queue }

// explain fills in what keeps a queue from moving. head is its first queued message, or nil. failing is from [engine.FirstFailing].
func (q explainer) explain(ctx context.Context, s *QueueStatus, head *record.Summary, failing []record.Summary) (err error) {
	if q.Loaded == nil {
		s.WaitingReason = q.orphaned()
		return nil
	}
	if edit := q.Loaded.Channel.Unconfirmed(); edit != nil {
		s.Stop = edit.Stop()
	}
	_, s.Disabled = q.Loaded.Disabled(time.Now())
	withOneMore := record.Backlog{Messages: s.Counts.Queued + s.Counts.Delayed + 1, Bytes: s.Counts.Bytes + 1}
	s.Full = !q.Loaded.Quota().Allows(withOneMore)
	s.Failing, err = q.partnerFailures(ctx, &s.QueueStatus, failing)
	if err != nil {
		return err
	}
	s.WaitingReason, s.Blocker, err = q.queueReason(ctx, s, head)
	return err
}

func (q explainer) orphaned() string {
	if len(q.OtherNodes) > 0 {
		return "The queue is in none of this node's channel files, and is still loaded on " + strings.Join(q.OtherNodes, ", ") + "."
	}
	return "The queue is in no channel file, so nothing processes or purges its messages. Put it back, or move them to another queue."
}

// queueReason says why a loaded queue isn't moving.
func (q explainer) queueReason(ctx context.Context, s *QueueStatus, head *record.Summary) (string, *Blocker, error) {
	if reason := q.stopped(&s.QueueStatus); reason != "" {
		return reason, nil, nil
	}
	stalls, err := q.stalls(ctx, head != nil)
	if err != nil {
		return "", nil, err
	}
	if head == nil {
		return cmp.Or(q.stallOfAll(stalls, 1), q.idle(&s.QueueStatus)), nil, nil
	}
	reason, blocker, err := q.headReason(ctx, head, s.Failing)
	if reason != "" {
		// The message may block only its own key, so add what blocks the other keys.
		stalls = slices.DeleteFunc(stalls, func(s cluster.Stall) bool { return s.Message == head.ID })
		others := q.stallOfAll(stalls, math.MaxInt64)
		return joinSentences(reason, others), blocker, err
	}
	return cmp.Or(q.stallOfAll(stalls, head.ID), q.throttled()), nil, err
}

// headReason says what blocks a queue's first message. If that is not a partner, it also describes the first
// message that does wait for a partner.
func (q explainer) headReason(ctx context.Context, head *record.Summary, failing []PartnerFailure) (text string, blocker *Blocker, err error) {
	described := []*record.Summary{head}
	next := slices.IndexFunc(failing, func(f PartnerFailure) bool { return !f.NextAttempt.IsZero() })
	if next >= 0 && !head.WaitsForPartner() && failing[next].Message != head.ID {
		described = append(described, failing[next].summary)
	}
	for _, m := range described {
		reason, candidate, err := q.obstacleReason(ctx, m)
		if err != nil {
			return "", nil, err
		}
		if reason != "" {
			text = joinSentences(text, fmt.Sprintf("Message %d is %s", m.ID, reason))
			blocker = cmp.Or(blocker, candidate)
		}
	}
	return text, blocker, nil
}

// idle says why a queue has no queued message, unless there is simply no traffic.
func (q explainer) idle(s *search.QueueStatus) string {
	source := q.Loaded.Channel.OpenDevices[0]
	switch {
	case s.SourcePause != nil && source.Kind.Role == devices.RoleSource && q.Loaded == q.Loaded.Channel.Queues[0]:
		return fmt.Sprintf("The source %s was %s.", source.Name, paused(s.SourcePause))
	case !s.NextDue.IsZero():
		return fmt.Sprintf("Only delayed messages are waiting; the first returns at %s.", formatTime(s.NextDue))
	}
	return ""
}

// messageReason says why a waiting message isn't moving, and how it waits for a partner if it does.
func (q explainer) messageReason(ctx context.Context, m *record.Summary) (string, *PartnerFailure, error) {
	if m.State == record.Delayed {
		return fmt.Sprintf("The device %s has delayed it until %s.", m.Device, formatTime(m.DueAt)), nil, nil
	}
	statuses, err := search.QueueStatuses(ctx, q.db, []record.QueueID{q.ID})
	if err != nil {
		return "", nil, err
	}
	status := new(statuses[q.ID])
	reason, err := q.queuedReason(ctx, status, m)
	if err != nil || !m.WaitsForPartner() {
		return reason, nil, err
	}
	failures, err := q.partnerFailures(ctx, status, []record.Summary{*m})
	return reason, FailureAt(failures, m.Device), err
}

func (q explainer) queuedReason(ctx context.Context, s *search.QueueStatus, m *record.Summary) (string, error) {
	if reason := q.stopped(s); reason != "" {
		return reason, nil
	}
	reason, _, err := q.obstacleReason(ctx, m)
	if reason != "" || err != nil {
		return "It is " + reason, err
	}
	reason, err = q.messageStall(ctx, m)
	if reason != "" || err != nil {
		return reason, err
	}
	return cmp.Or(q.throttled(), "Nothing holds it up: it is being processed, or waiting for its turn."), nil
}

// stopped says what keeps the whole queue from starting any message.
func (q explainer) stopped(s *search.QueueStatus) string {
	until, disabled := q.Loaded.Disabled(time.Now())
	switch {
	case s.Stop != nil:
		return "The channel was stopped " + byWhom(s.Stop) + "."
	case s.Pause != nil:
		return "The queue was " + paused(s.Pause) + "."
	case disabled && until.IsZero():
		return "The queue is disabled in its channel file."
	case disabled:
		return "The queue is disabled until " + formatTime(until) + "."
	case s.Owner == "" && s.Head != 0:
		return "No node is dispatching the queue."
	}
	return ""
}

func (q explainer) throttled() string {
	if gap := q.Loaded.ThrottleGap(time.Now()); gap > 0 {
		return "The queue is throttled to one message every " + units.FormatDuration(gap) + "."
	}
	return ""
}

// obstacleReason says what blocks a queued message. The text continues a sentence that starts with "It is".
func (q explainer) obstacleReason(ctx context.Context, m *record.Summary) (string, *Blocker, error) {
	o, err := q.obstacles(ctx, m)
	switch {
	case err != nil:
		return "", nil, err
	case o.KeyPause != nil:
		return fmt.Sprintf("waiting for its key %q, which was %s.", q.policy.key(m), paused(o.KeyPause)), nil, nil
	case o.HeldBy != 0:
		reason := fmt.Sprintf("held behind the errored message %d, until that is requeued, shelved or purged.", o.HeldBy)
		return reason, &Blocker{ID: o.HeldBy}, nil
	case o.First >= m.ID, lastAttemptFailed(m) && m.Doubt == nil:
		return q.blockingReason(ctx, m, o)
	}
	first, err := q.summaries(ctx, o.First)
	if err != nil {
		return "", nil, err
	}
	if len(first) > 0 && lastAttemptFailed(&first[0]) {
		reason, blocker, err := q.blockingReason(ctx, &first[0], o)
		return joinSentences(fmt.Sprintf("behind message %d, which is %s", o.First, reason), q.triedAhead(m)), blocker, err
	}
	if lastAttemptFailed(m) {
		return fmt.Sprintf("behind message %d. %s", o.First, q.triedAhead(m)), nil, nil
	}
	return "", nil, nil
}

// triedAhead is a sentence for a message that has been tried while an earlier one waits. For any other it is empty.
func (q explainer) triedAhead(m *record.Summary) string {
	if !lastAttemptFailed(m) {
		return ""
	}
	text := triedAheadSentence(m.ID)
	if m.Doubt.At.IsZero() {
		return text
	}
	return fmt.Sprintf("%s Its own try ended at the device %s (%s).", text, m.Device, q.policy.cause(m.ID, m.Reason))
}

// blockingReason is [explainer.lastAttemptReason], unless a command to skip or error the message is pending.
func (q explainer) blockingReason(ctx context.Context, m *record.Summary, o search.Obstacles) (string, *Blocker, error) {
	reason, err := q.lastAttemptReason(ctx, m, o)
	if err != nil || reason == "" || !m.IsRetrying() || q.waitsForRoom(m) {
		return reason, nil, err
	}
	command, err := messages.PendingCommand(ctx, q.db, q.ID, m.ID)
	switch command {
	case messages.SkipCommand:
		reason = "to be skipped, unless the try in flight gets it through."
	case messages.ErrorCommand:
		reason = "to be errored, unless the try in flight gets it through."
	case messages.NoCommand, messages.RetryCommand:
	}
	return reason, &Blocker{ID: m.ID, Attempts: m.Attempts, Leaving: command >= messages.ErrorCommand}, err
}

// waitsForRoom reports whether a queued message waits because the queue that it is handed over to is full.
func (q explainer) waitsForRoom(m *record.Summary) bool {
	return m.Cancels > 0 && m.Doubt == nil && q.Loaded.Stage.OnlyHandsOver(m.Device)
}

// lastAttemptFailed reports whether a message is still queued after an attempt that could not finish.
func lastAttemptFailed(m *record.Summary) bool { return m.State == record.Queued && m.Reason != "" }

// lastAttemptReason says why a message's last attempt could not finish, in the form of [explainer.obstacleReason].
func (q explainer) lastAttemptReason(ctx context.Context, m *record.Summary, o search.Obstacles) (string, error) {
	switch {
	case !lastAttemptFailed(m):
		return "", nil
	case m.DueAt.IsZero(), q.waitsForRoom(m):
		return "waiting to be handed over, because " + m.Reason + ".", nil
	case m.Doubt != nil && m.Doubt.At.IsZero():
		return "in its place again, after it was tried ahead of its turn; " + nextTry(m) + ".", nil
	}
	text := fmt.Sprintf("retrying the device %s after attempt %d (%s); %s.", m.Device, m.Attempts, q.policy.cause(m.ID, m.Reason), nextTry(m))
	failure, err := q.partnerFailure(ctx, m, o)
	if failure == nil {
		return joinSentences(text, giveUpSentence(m.ID, q.giveUpAt(m))), err
	}
	return joinSentences(text, failure.Explanation()), err
}

func nextTry(m *record.Summary) string {
	if time.Since(m.DueAt) > time.Second {
		return "the next try has been due since " + formatTime(m.DueAt)
	}
	return "the next try is at " + formatTime(m.DueAt)
}

func paused(p *record.Pause) string { return "paused " + byWhom(p) }

func byWhom(p *record.Pause) string {
	if p.Reason == "" {
		return fmt.Sprintf("by %s at %s", p.By, formatTime(p.At))
	}
	return fmt.Sprintf("by %s at %s (%s)", p.By, formatTime(p.At), p.Reason)
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
