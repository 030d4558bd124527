package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A handover is a message's successors, ready to be stored, by their queue.
type handover map[Target]group

// prepareHandover takes an attempt's successors through the intake of their queues.
// parent is the message's id, or 0 if it is not stored yet. rule is the one that gave it its key.
func (q *Queue) prepareHandover(ctx context.Context, attempt *stage.Attempt, parent int64, rule record.OrderRule) (handover, error) {
	if attempt.Successors == nil {
		return nil, nil
	}
	h := handover{}
	targets := q.Targets()
	split := q.splitOf(attempt)
	for _, next := range attempt.Successors {
		// A successor needs no source id, because the commit makes it unique. With one, a requeue could not make it again.
		next.Message.SourceID = ""
		target := targets[next.To]
		it := target.intake.receive(record.Direct, next.Message)
		it.row.Parent = parent
		it.row.PartOf = split
		it.row.Hops = next.Hops
		it.row.LoopFanOut = next.LoopFanOut
		it.row.OrderRule = q.ruleOfSuccessor(rule, target.Queue)
		if _, err := target.intake.run(ctx, it); err != nil {
			return nil, err
		}
		h[target] = append(h[target], it)
	}
	return h, nil
}

// storeFetched implements [stage.Stage.Store].
func (q *Queue) storeFetched(ctx context.Context, to, fetcher string, parent *devices.Message, fetched []*devices.Message) []devices.Verdict {
	parentID, _ := strconv.ParseInt(parent.ID, 10, 64) // a message that is not stored has none
	target := q.Targets()[to]
	verdicts := target.Emit(ctx, ctx, Caller{Sender: record.Sender(fetcher), Parent: parentID, CanWait: true}, fetched)
	for _, v := range verdicts {
		if v.Err == nil && !v.Duplicate && target.Queue != q {
			q.meter.storedIn(target.ID, 1)
		}
	}
	return verdicts
}

// batchHandovers prepares hand-overs for one commit. It returns one batch for each target, which keeps their order.
func batchHandovers(ctx context.Context, handovers ...handover) (batches []*insertBatch, inserts []*messages.Insert, err error) {
	merged := handover{}
	// During a reload the hand-overs may name two versions of one queue. Those must share a batch.
	versions := map[record.QueueID]Target{}
	for _, h := range handovers {
		for target, items := range h {
			if first, seen := versions[target.ID]; seen {
				target = first
			}
			versions[target.ID] = target
			merged[target] = append(merged[target], items...)
		}
	}
	for target, items := range merged {
		batch, err := target.writer.newInsertBatch(ctx, items)
		if err != nil {
			return nil, nil, err
		}
		// The server's quota does not apply, since it would stop the hand-overs that make room.
		if !target.Cyclic {
			batch.insert.Quota = target.Quota()
			batch.insert.AllowIfEmpty = len(handovers) == 1
		}
		batches = append(batches, batch)
		inserts = append(inserts, &batch.insert)
	}
	return batches, inserts, nil
}

// checkWaitLists returns a [repository.FullError] if others are waiting for room in one of the targets.
func (h handover) checkWaitLists() error {
	for target := range h {
		if !target.Cyclic && !target.quotaWaiters.empty() {
			return repository.FullError{Queue: target.ID}
		}
	}
	return nil
}

// whenRoom calls commit until no target rejects it. It waits in the list of the target that last did.
// It is in one list at a time, so that two callers can never wait for each other.
func (h handover) whenRoom(ctx context.Context, began time.Time, commit func() error) error {
	err := h.checkWaitLists()
	if err == nil {
		err = commit()
	}
	for {
		full, isFull := errors.AsType[repository.FullError](err)
		if !isFull {
			return err
		}
		for target, items := range h {
			if target.ID == full.Queue {
				err = target.quotaWaiters.wait(ctx, began, []record.Backlog{items.backlog()}, func(int) error { return commit() })
			}
		}
	}
}

// find returns a wanted one of the targets, or nil.
func (h handover) find(wanted func(record.QueueID) bool) *Queue {
	for target := range h {
		if wanted(target.ID) {
			return target.Queue
		}
	}
	return nil
}

// explainFull turns a [repository.FullError] into a [devices.ErrFull] that names the quota. It returns any other error as it is.
func (q *Queue) explainFull(err error) error {
	full, isFull := errors.AsType[repository.FullError](err)
	switch {
	case !isFull:
		return err
	case full.Queue == record.AllQueues:
		return fmt.Errorf("%w: the server has reached its quota", devices.ErrFull)
	}
	return fmt.Errorf("%w: %s", devices.ErrFull, fullReason(q.selfOrTarget(full.Queue)))
}

// selfOrTarget returns the queue with the given id, which is this one or one of its targets.
func (q *Queue) selfOrTarget(id record.QueueID) *Queue {
	for _, target := range q.Targets() {
		if target.ID == id {
			return target.Queue
		}
	}
	return q
}
