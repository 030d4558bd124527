package queue

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// Each message is stored with the rule, order_by and concurrency, that was in
// force. Keys of different rules cannot be compared, so a queue runs in
// segments: the messages of one rule drain, under that rule, before those of the next start.

// boundaryPoll is how often a queue looks whether what keeps it from its next segment is gone.
const boundaryPoll = 500 * time.Millisecond

// A segment is the run of messages that a window is at.
type segment struct {
	// rule is 0 until the first segment has begun.
	rule repository.OrderRule
	// start is its first id. An earlier message that returns, from a delay or by a requeue, joins it whatever its rule.
	start int64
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
	return ref.ID < s.start || ref.Rule == repository.Unlabelled || s.ruleOf(ref) == s.rule
}

// drained reports whether nothing of the segment is left that could run.
func (w *window) drained() bool { return len(w.entries) == 0 && len(w.hungry) == 0 && !w.parked }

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
		if blocker != 0 || w.next != next || !w.drained() {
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
