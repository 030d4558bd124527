package inspect

import (
	"cmp"
	"context"
	"fmt"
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

const (
	// keysNamed is how many paused keys, and how many held ones, a queue's reasons name at most.
	keysNamed = 3
	// slowThrottle is the gap from which a throttled queue counts as stuck.
	slowThrottle = time.Minute
)

// An explainer says why a queue or a message is waiting.
type explainer struct{ *Queue }

// explain fills in what keeps a queue from moving. head is its first queued message, or nil. failing is from [engine.FirstFailing].
func (q explainer) explain(ctx context.Context, s *QueueStatus, head *record.Summary, failing []record.Summary, stalls []cluster.Stall) (err error) {
	if q.Loaded == nil {
		s.Waits = Waits{{Kind: NoOwner, Text: q.orphaned()}}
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
	blocked, err := q.blockedMessages(ctx, s, head, stalls)
	if err != nil {
		return err
	}
	var headPosition int64
	if head != nil {
		headPosition = head.Position()
	}
	s.Waits = q.orderWaits(&s.QueueStatus, blocked, q.queueStalls(stalls, headPosition, len(blocked) > 0))
	if head == nil && len(s.Waits) == 0 {
		s.Waits = q.idle(&s.QueueStatus)
	}
	return nil
}

// orderWaits returns all reasons, the blocking one first: what stops the whole queue, a fault or a call that hangs,
// blocked messages, what follows from those, the throttle and a job's rate.
func (q explainer) orderWaits(s *search.QueueStatus, blocked Waits, stalls stallWaits) Waits {
	stops := q.stops(s)
	if len(stops) > 0 {
		// A command for a message would wait too.
		for i := range blocked {
			blocked[i].Blocker = nil
		}
	}
	forRoom := func(c Cause) bool { return c.forRoom }
	if slices.ContainsFunc(blocked, forRoom) {
		// The stored reason says the same, and names the full queue.
		stalls.before = slices.DeleteFunc(stalls.before, forRoom)
		stalls.after = slices.DeleteFunc(stalls.after, forRoom)
	}
	waits := slices.Concat(stops, stalls.before, blocked, stalls.after)
	gap := q.Loaded.ThrottleGap(time.Now())
	if gap > 0 && s.Head != 0 {
		text := "The queue is throttled to one message every " + units.FormatDuration(gap) + "."
		waits = append(waits, Cause{Kind: Scheduled, Text: text, Harmless: gap < slowThrottle})
	}
	if pace := s.HeadPace; pace.Job != 0 {
		text := fmt.Sprintf("The messages of job %d are limited to one every %s.", pace.Job, units.FormatDuration(pace.Gap.Round(time.Microsecond)))
		waits = append(waits, Cause{Kind: Scheduled, Text: text, Harmless: pace.Gap < slowThrottle})
	}
	return waits
}

func (q explainer) orphaned() string {
	if len(q.OtherNodes) > 0 {
		return "The queue is in none of this node's channel files, and is still loaded on " + strings.Join(q.OtherNodes, ", ") + "."
	}
	return "The queue is in no channel file, so nothing processes or purges its messages. Put it back, or move them to another queue."
}

// stops lists what keeps the whole queue from starting any message.
func (q explainer) stops(s *search.QueueStatus) (waits Waits) {
	if s.Stop != nil {
		waits = append(waits, Cause{Kind: ChannelStopped, Text: "The channel was stopped " + byWhom(s.Stop) + "."})
	}
	if s.Pause != nil {
		waits = append(waits, Cause{Kind: QueuePaused, Text: "The queue was " + paused(s.Pause) + "."})
	}
	until, disabled := q.Loaded.Disabled(time.Now())
	if disabled && until.IsZero() {
		waits = append(waits, Cause{Kind: QueueDisabled, Text: "The queue is disabled in its channel file."})
	} else if disabled {
		waits = append(waits, Cause{Kind: QueueDisabled, Text: "The queue is disabled until " + formatTime(until) + "."})
	}
	// No node takes the queues of a channel that an unconfirmed edit has stopped.
	if s.Owner == "" && s.Head != 0 && s.Stop == nil {
		waits = append(waits, Cause{Kind: NoOwner, Text: "No node is dispatching the queue."})
	}
	return waits
}

// idle says why a queue has no queued message, unless there is simply no traffic.
func (q explainer) idle(s *search.QueueStatus) (waits Waits) {
	source := q.Loaded.Channel.OpenDevices[0]
	if s.SourcePause != nil && source.Kind.Role == devices.RoleSource && q.Loaded == q.Loaded.Channel.Queues[0] {
		waits = append(waits, Cause{Kind: SourcePaused, Text: sourcePausedText(source.Name, s.SourcePause), Harmless: true})
	}
	if !s.NextDue.IsZero() {
		text := fmt.Sprintf("Only delayed messages are waiting; the first returns at %s.", formatTime(s.NextDue))
		waits = append(waits, Cause{Kind: Scheduled, Text: text, Harmless: true})
	}
	return waits
}

func sourcePausedText(source string, p *record.Pause) string {
	return fmt.Sprintf("The source %s was %s.", source, paused(p))
}

// blockedMessages describes the queue's messages that cannot run: the first that retries at each device,
// then those of held keys, and then those of paused keys.
func (q explainer) blockedMessages(ctx context.Context, s *QueueStatus, head *record.Summary, stalls []cluster.Stall) (Waits, error) {
	candidates, err := q.blockedCandidates(ctx, s, head)
	if err != nil {
		return nil, err
	}
	var retrying, held, pausedKeys Waits
	seenDevices, seenHolds, seenKeys := map[string]bool{}, map[int64]bool{}, map[string]bool{}
	for _, m := range candidates {
		o, err := q.obstacles(ctx, &m)
		if err != nil {
			return nil, err
		}
		subject := fmt.Sprintf("Message %d", m.ID)
		if o.KeyPause != nil && !seenKeys[m.Key] {
			seenKeys[m.Key] = true
			pausedKeys = append(pausedKeys, q.keyPausedCause(subject, &m, o))
		}
		if o.HeldBy != 0 && !seenHolds[o.HeldBy] {
			seenHolds[o.HeldBy] = true
			held = append(held, heldCause(subject, o))
		}
		if o.KeyPause != nil || o.HeldBy != 0 || !blocksItself(&m, o) || seenDevices[m.Device] {
			continue
		}
		seenDevices[m.Device] = true
		cause, err := q.retryCause(ctx, subject+" is ", &m, o, stalls)
		if err != nil {
			return nil, err
		}
		retrying = append(retrying, cause)
	}
	return slices.Concat(retrying, held, pausedKeys), nil
}

// blockedCandidates returns the queued messages that may show a reason to wait, in order. It reads nothing for a queue that runs well.
func (q explainer) blockedCandidates(ctx context.Context, s *QueueStatus, head *record.Summary) (all []record.Summary, err error) {
	if head == nil {
		return nil, nil
	}
	hasStoppedKeys := s.HeldKeys+s.PausedKeys > 0
	if hasStoppedKeys {
		ids, err := search.BlockedMessages(ctx, q.db, q.ID, keysNamed)
		if err != nil {
			return nil, err
		}
		all, err = q.summaries(ctx, ids...)
		if err != nil {
			return nil, err
		}
	}
	if hasStoppedKeys || lastAttemptFailed(head) {
		all = append(all, *head)
	}
	for _, f := range s.Failing {
		all = append(all, *f.summary)
	}
	all = slices.DeleteFunc(all, func(m record.Summary) bool { return m.State != record.Queued })
	slices.SortFunc(all, func(a, b record.Summary) int { return cmp.Compare(a.Position(), b.Position()) })
	return slices.CompactFunc(all, func(a, b record.Summary) bool { return a.ID == b.ID }), nil
}

// blocksItself reports whether a message waits because of its own last attempt, and not for an earlier message.
func blocksItself(m *record.Summary, o search.Obstacles) bool {
	return lastAttemptFailed(m) && (o.First == m.ID || m.Doubt == nil)
}

func (q explainer) keyPausedCause(subject string, m *record.Summary, o search.Obstacles) Cause {
	text := fmt.Sprintf("%s is waiting for its key %q, which was %s.", subject, q.policy.key(m), paused(o.KeyPause))
	return Cause{Kind: KeyPaused, Text: text}
}

func heldCause(subject string, o search.Obstacles) Cause {
	text := fmt.Sprintf("%s is held behind the errored message %d.", subject, o.HeldBy)
	return Cause{Kind: KeyHeld, Text: text, Blocker: &Blocker{ID: o.HeldBy}}
}

// retryCause describes a message whose last attempt could not finish. start begins the sentence, as in "It is ".
func (q explainer) retryCause(ctx context.Context, start string, m *record.Summary, o search.Obstacles, stalls []cluster.Stall) (Cause, error) {
	reason, err := q.lastAttemptReason(ctx, m, o, nextTry(m, stalls))
	if err != nil || !m.IsRetrying() || q.waitsForRoom(m) {
		return Cause{Kind: Retrying, Text: start + reason, forRoom: q.waitsForRoom(m)}, err
	}
	command, err := messages.PendingCommand(ctx, q.db, q.ID, m.ID)
	switch command {
	case messages.SkipCommand:
		reason = "to be skipped, unless the try in flight gets it through."
	case messages.ErrorCommand:
		reason = "to be errored, unless the try in flight gets it through."
	case messages.NoCommand, messages.RetryCommand, messages.PostponeCommand:
	}
	blocker := &Blocker{ID: m.ID, Attempts: m.Attempts, Leaving: command >= messages.ErrorCommand}
	return Cause{Kind: Retrying, Text: start + reason, Blocker: blocker}, err
}

// waitsForRoom reports whether a queued message waits because the queue that it is handed over to is full.
func (q explainer) waitsForRoom(m *record.Summary) bool {
	return m.Cancels > 0 && m.Doubt == nil && q.Loaded.Stage.OnlyHandsOver(m.Device)
}

// lastAttemptFailed reports whether a message is still queued after an attempt that could not finish.
func lastAttemptFailed(m *record.Summary) bool { return m.State == record.Queued && m.Reason != "" }

// lastAttemptReason says why a message's last attempt could not finish. The text continues "It is". next is from [nextTry].
func (q explainer) lastAttemptReason(ctx context.Context, m *record.Summary, o search.Obstacles, next string) (string, error) {
	switch {
	case m.DueAt.IsZero(), q.waitsForRoom(m):
		return "waiting to be handed over, because " + m.Reason + ".", nil
	case m.Doubt != nil && m.Doubt.At.IsZero():
		return "in its place again, after it was tried ahead of its turn; " + next + ".", nil
	}
	text := fmt.Sprintf("retrying the device %s after attempt %d (%s); %s.", m.Device, m.Attempts, q.policy.cause(m.ID, m.Reason), next)
	failure, err := q.partnerFailure(ctx, m, o)
	if failure == nil {
		return joinSentences(text, giveUpSentence(q.giveUpAt(m))), err
	}
	return joinSentences(text, failure.Explanation()), err
}

func nextTry(m *record.Summary, stalls []cluster.Stall) string {
	if time.Now().After(m.DueAt) && isRunning(stalls, m.ID) {
		return "the next try is in progress"
	}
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
