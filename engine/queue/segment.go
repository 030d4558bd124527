package queue

import (
	"context"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// Each message is stored with an order rule, which identifies the order_by and concurrency settings
// at that time. Keys from different rules cannot be compared. So a queue runs in segments:
// all messages of one rule finish, under that rule, before those of the next rule start.
// If a message of an earlier segment is queued again, after a delay or a requeue, the queue returns to that segment.

// boundaryPoll is how often a queue checks whether the message that blocks its next segment is gone.
const boundaryPoll = 500 * time.Millisecond

// A segment is a run of messages with the same order rule. A window has the messages of one segment.
type segment struct {
	// segmentRule is 0 until the first segment has begun.
	segmentRule record.OrderRule
	// segmentStart is the position of its first message.
	segmentStart int64
	// needsRewind says that a message with another rule was queued again. The queue must be reread before any message starts.
	needsRewind bool
	// unparkedFor is the id of the last earlier boundary that ended parking. Each boundary does that only once.
	unparkedFor int64
	// firstRule is the rule of the messages that are stored with [record.FirstRule].
	firstRule record.OrderRule
	// nextSegment is the start of the following segment, or nil if no read has reached it.
	nextSegment *boundary
}

// A boundary is the start of a segment that has not begun.
type boundary struct {
	id   int64
	rule record.OrderRule
	// blocker is the earlier message that blocked the segment at the last check, or 0. checkAt is the time of the next check.
	blocker int64
	checkAt time.Time
}

func (s *segment) ruleOf(ref record.Ref) record.OrderRule {
	if ref.OrderRule == record.FirstRule {
		return s.firstRule
	}
	return ref.OrderRule
}

// includes reports whether a message may run in the segment.
func (s *segment) includes(ref record.Ref) bool {
	return ref.OrderRule == record.Unlabelled || s.ruleOf(ref) == s.segmentRule
}

// drained reports whether nothing of the segment is left that could run.
func (w *window) drained() bool {
	return len(w.entries) == 0 && len(w.needsRefill) == 0 && !w.hasParkedRetries
}

// mayBeginSegment reports whether the next segment can begin.
// An earlier segment cannot, if it comes after an error that holds the whole queue.
func (w *window) mayBeginSegment() bool {
	if w.nextSegment == nil || !w.drained() {
		return false
	}
	return w.nextSegment.id >= w.segmentStart || w.firstHold == 0 || w.nextSegment.id < w.firstHold
}

// returnToEarlierSegment rewinds the window if a message of an earlier segment was queued again.
// It also ends parking, because the parked retries are later than that message and must not keep it waiting.
func (w *window) returnToEarlierSegment() {
	next := w.nextSegment
	foundEarlier := next != nil && next.id < w.segmentStart
	if foundEarlier && w.hasParkedRetries && next.id != w.unparkedFor {
		w.parking = parking{}
		w.unparkedFor = next.id
		w.needsRewind = true
	}
	if w.needsRewind {
		w.rewind()
		w.needsRewind = false
	}
}

// ruleOfSuccessor returns the rule that a successor gets in a target. parent is the rule of the message that made it.
// If the target keeps the parent's key, a key from before an edit cannot be compared with newer ones, and so needs another rule.
func (q *Queue) ruleOfSuccessor(parent record.OrderRule, target *Queue) record.OrderRule {
	if parent == q.rule || parent == record.Unlabelled || !inheritsKey(&target.Settings) {
		return target.rule
	}
	return target.rule.Inherited(parent, q.rule)
}

// inheritsKey reports whether a message's key in a queue may depend on the key that it came with.
func inheritsKey(settings *config.Queue) bool {
	return settings.OrderBy == nil || strings.Contains(settings.OrderBy.String(), "$key")
}

// KeyOrigin returns the text of the order_by expressions that determine the queue's keys, including those of earlier queues.
func (q *Queue) KeyOrigin() string {
	var origin string
	if inheritsKey(&q.Settings) {
		origin = q.PreviousKeyOrigin
	}
	if q.Settings.OrderBy != nil {
		origin += " " + q.Settings.OrderBy.String()
	}
	return origin
}

// beginSegment starts the next segment, unless a paused or held message with an earlier order_by remains.
func (f *feeder) beginSegment(ctx context.Context, next *boundary) error {
	blocker, err := messages.FirstWithOtherKeys(ctx, f.DB, f.ID, next.id, next.rule)
	if err != nil {
		return err
	}
	strict := f.queue.strict() || next.rule.Strict()
	if blocker == 0 && !strict {
		// An error without a key holds the queue only in strict order.
		if err := messages.ReleaseKeylessHolds(ctx, f.DB, f.ID); err != nil {
			return err
		}
	}
	f.update(func() {
		w := f.window
		next.blocker = blocker
		next.checkAt = time.Now().Add(boundaryPoll)
		if blocker != 0 || w.nextSegment != next || !w.mayBeginSegment() || w.needsRewind {
			return
		}
		w.segmentRule = next.rule
		w.segmentStart = next.id
		w.nextSegment = nil
		w.mayHaveMore = true
		if strict != w.strict {
			w.rewind()
			w.strict = strict
		}
		f.localRevision++ // forces a read of the control state, because what a hold stops depends on the segment
	})
	return nil
}
