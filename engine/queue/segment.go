package queue

import (
	"context"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

// Each message is stored with the rule, order_by and concurrency, that was in
// force. Keys of different rules cannot be compared, so a queue runs in
// segments: the messages of one rule drain, under that rule, before those of the next start.
// When a message of an earlier segment returns, from a delay or by a requeue, the queue goes back to that segment.

// boundaryPoll is how often a queue looks whether what keeps it from its next segment is gone.
const boundaryPoll = 500 * time.Millisecond

// A segment is the run of messages that a window is at.
type segment struct {
	// rule is 0 until the first segment has begun.
	rule repository.OrderRule
	// start is its first id.
	start int64
	// mixed says that a message of another rule has returned, so the queue must be read again before anything starts.
	mixed bool
	// unparkedFor is the last earlier boundary for which the parked retries were given up.
	unparkedFor int64
	// firstRule is what [repository.FirstRule] stands for.
	firstRule repository.OrderRule
	// next is where the following segment begins, once a read has come to it.
	next *boundary
}

// A boundary is the start of a segment that has not begun.
type boundary struct {
	id   int64
	rule repository.OrderRule
	// blocker is the earlier message that kept it from beginning at the last look, which is due again at lookAt.
	blocker int64
	lookAt  time.Time
}

func (s *segment) ruleOf(ref repository.Ref) repository.OrderRule {
	if ref.Rule == repository.FirstRule {
		return s.firstRule
	}
	return ref.Rule
}

// includes reports whether a message may run in the segment.
func (s *segment) includes(ref repository.Ref) bool {
	return ref.Rule == repository.Unlabelled || s.ruleOf(ref) == s.rule
}

// drained reports whether nothing of the segment is left that could run.
func (w *window) drained() bool { return len(w.entries) == 0 && len(w.hungry) == 0 && !w.parked }

// mayBegin reports whether the next segment can begin. An earlier one that lies behind an error that holds the whole queue cannot.
func (w *window) mayBegin() bool {
	if w.next == nil || !w.drained() {
		return false
	}
	return w.next.id >= w.start || w.ceiling == 0 || w.next.id < w.ceiling
}

// goBack has the queue read from its start once a message of an earlier segment has returned.
// The present segment's parked retries are later than that message, and must not keep it waiting.
func (w *window) goBack() {
	if next := w.next; next != nil && next.id < w.start && next.id != w.unparkedFor && w.parked {
		w.parking, w.unparkedFor, w.mixed = parking{}, next.id, true
	}
	if w.mixed {
		w.rewind()
		w.mixed = false
	}
}

// ruleOfSuccessor returns the rule in a target of what a message with the given rule hands over.
// A key that was worked out before an edit cannot be compared with those that the target inherits now.
func (q *Queue) ruleOfSuccessor(parent repository.OrderRule, target *Queue) repository.OrderRule {
	if parent == q.rule || parent == repository.Unlabelled || !inheritsKey(&target.Settings) {
		return target.rule
	}
	return target.rule.Inherited(parent, q.rule)
}

// inheritsKey reports whether a message's key in a queue may depend on the key that it came with.
func inheritsKey(settings *config.Queue) bool {
	return settings.OrderBy == nil || strings.Contains(settings.OrderBy.String(), "$key")
}

// KeyOrigin returns the text of the expressions that a queue's keys come from.
func (q *Queue) KeyOrigin() string {
	var origin string
	if inheritsKey(&q.Settings) {
		origin = q.EarlierKeys
	}
	if q.Settings.OrderBy != nil {
		origin += " " + q.Settings.OrderBy.String()
	}
	return origin
}

// beginSegment moves on to the next segment, unless a paused or held message of an earlier order_by is left.
func (d *dispatcher) beginSegment(ctx context.Context, next *boundary) error {
	blocker, err := d.DB.FirstWithOtherKeys(ctx, d.ID, next.id, next.rule)
	if err != nil {
		return err
	}
	strict := d.strict() || next.rule.Strict()
	if blocker == 0 && !strict {
		// An error without a key holds nothing once keys run side by side.
		if err := d.DB.DropHolds(ctx, d.ID, true); err != nil {
			return err
		}
	}
	d.update(func() {
		w := d.window
		next.blocker, next.lookAt = blocker, time.Now().Add(boundaryPoll)
		if blocker != 0 || w.next != next || !w.mayBegin() || w.mixed {
			return
		}
		w.rule, w.start, w.next, w.behind = next.rule, next.id, nil, true
		if strict != w.strict {
			w.rewind()
			w.strict = strict
		}
		d.holdsMade++ // which has the holds read again, as the new segment sees them
	})
	return nil
}
