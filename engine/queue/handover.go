package queue

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// A Target is a queue that a stage hands messages over to.
type Target struct {
	*Queue
	// Cyclic says that the target can hand messages back, in which case its
	// quota is ignored, or each could wait for the other for ever.
	Cyclic bool
}

// Targets has each queue that the stage hands over to, by its address.
func (q *Queue) Targets() map[string]Target { return *q.targets.Load() }

// Link sets the targets: before any message comes, and again after each reload.
func (q *Queue) Link(targets map[string]Target) { q.targets.Store(&targets) }

// A handover is a message's successors, ready to be stored, by their queue.
type handover map[Target]party

// handover readies a try's successors. parent is its message's id, or 0 if that has none yet, and rule is that message's.
func (q *Queue) handover(ctx context.Context, t *stage.Try, parent int64, rule repository.OrderRule) (handover, error) {
	if t.Successors == nil {
		return nil, nil
	}
	h, targets := handover{}, q.Targets()
	for _, next := range t.Successors {
		// The commit is what makes a successor unique, and a requeue must be able to make it again.
		next.Message.SourceID = ""
		target := targets[next.To]
		e := target.enter("", next.Message)
		e.arrival.Parent, e.arrival.Hops, e.arrival.Copies = parent, next.Hops, next.Copies
		e.arrival.Rule = q.ruleOfSuccessor(rule, target.Queue)
		if err := target.labelOrFail(ctx, e); err != nil {
			return nil, err
		}
		h[target] = append(h[target], e)
	}
	return h, nil
}

// storeFetched implements [stage.Stage.Store].
func (q *Queue) storeFetched(ctx context.Context, to, fetcher string, parent *devices.Message, messages []*devices.Message) []devices.Verdict {
	id, _ := strconv.ParseInt(parent.ID, 10, 64) // one that is not stored has none
	target := q.Targets()[to]
	verdicts := target.Emit(ctx, ctx, Sender{Source: fetcher, Parent: id, Patient: true}, messages)
	for _, v := range verdicts {
		if v.Err == nil && !v.Duplicate && target.Queue != q {
			q.meter.passed(target.ID, 1)
		}
	}
	return verdicts
}

// shipAll readies hand-overs for one commit, keeping their order in each target.
func shipAll(ctx context.Context, handovers ...handover) (shipments []*shipment, intakes []*repository.Intake, err error) {
	merged := handover{}
	// Around a reload they may name two versions of one queue, which must make one shipment.
	versions := map[repository.QueueID]Target{}
	for _, h := range handovers {
		for target, p := range h {
			if first, met := versions[target.ID]; met {
				target = first
			}
			versions[target.ID], merged[target] = target, append(merged[target], p...)
		}
	}
	for target, p := range merged {
		s, err := target.ship(ctx, p)
		if err != nil {
			return nil, nil, err
		}
		if !target.Cyclic {
			s.intake.Quota, s.intake.Alone = target.line.quota(), len(handovers) == 1
		}
		shipments, intakes = append(shipments, s), append(intakes, &s.intake)
	}
	return shipments, intakes, nil
}

// blocked returns a [repository.FullError] if others are waiting for room in one of the targets.
func (h handover) blocked() error {
	for target := range h {
		if !target.Cyclic && !target.line.empty() {
			return repository.FullError{Queue: target.ID}
		}
	}
	return nil
}

// whenRoom calls commit until no target refuses it, waiting in the line of the
// one that last did. It stands in one line at a time, so that two senders can
// never wait for each other.
func (h handover) whenRoom(ctx context.Context, came time.Time, commit func() error) error {
	err := h.blocked()
	if err == nil {
		err = commit()
	}
	for full, ok := errors.AsType[repository.FullError](err); ok; full, ok = errors.AsType[repository.FullError](err) {
		for target, p := range h {
			if target.ID == full.Queue {
				err = target.line.wait(ctx, came, []repository.Volume{p.volume()}, func(int) error { return commit() })
			}
		}
	}
	return err
}

// known returns the queue with the given id, which is this one or one of its targets.
func (q *Queue) known(id repository.QueueID) *Queue {
	for _, target := range q.Targets() {
		if target.ID == id {
			return target.Queue
		}
	}
	return q
}
