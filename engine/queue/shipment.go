package queue

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// A shipment is the entrants that one commit puts in one queue.
type shipment struct {
	queue    *Queue
	entrants []*entrant
	intake   repository.Intake
	// dispatcher was at work before the commit began, if any was, so no other
	// node can have processed what it stores.
	dispatcher *dispatcher
}

// ship readies entrants for a commit, and filters those whose business key is
// taken. The entrants stay as they are, since the commit may be tried again.
func (q *Queue) ship(ctx context.Context, entrants []*entrant) (*shipment, error) {
	s := &shipment{q, entrants, repository.Intake{Queue: q.ID, Arrivals: make([]*repository.Arrival, len(entrants))}, q.dispatcher.Load()}
	var keys []string
	for i, e := range entrants {
		if s.intake.Arrivals[i] = &e.arrival; e.arrival.DedupKey != "" {
			keys = append(keys, e.arrival.DedupKey)
		}
	}
	if keys == nil {
		return s, nil
	}
	claimed, err := q.claimed(ctx, keys, time.Now())
	if err != nil {
		return nil, err
	}
	for i, e := range entrants {
		a := e.arrival
		first, taken := claimed[a.DedupKey]
		switch {
		case a.DedupKey == "":
		case !taken && (a.State == repository.Queued || a.State == repository.Processed):
			claimed[a.DedupKey] = 0
		default:
			if a.State == repository.Queued && a.Source != repository.CopySource {
				a.Progress = q.duplicate(e, first)
			}
			a.DedupKey, s.intake.Arrivals[i] = "", &a
		}
	}
	return s, nil
}

// duplicate returns the progress of an entrant whose business key the message first has. That is 0 if it has no id yet.
func (q *Queue) duplicate(e *entrant, first int64) repository.Progress {
	reason := fmt.Sprintf("a duplicate of message %d, by the dedup key %q", first, e.arrival.DedupKey)
	if first == 0 {
		reason = fmt.Sprintf("a duplicate of a message that came with it, by the dedup key %q", e.arrival.DedupKey)
	}
	return q.progress(newParcel(e.message, e.arrival.Progress), q.filtered(e.message, reason))
}

// filtered returns a try in which the queue itself filters a message.
func (q *Queue) filtered(m *devices.Message, reason string) *stage.Try {
	return &stage.Try{Message: m, State: repository.Filtered, Device: q.Stage.Queue, Reason: reason, Halted: true, Steps: []record.Step{
		{Device: q.Stage.Queue, Outcome: string(devices.Filtered), Reason: reason, At: record.At(time.Now()), Node: q.Stage.Node, Version: q.Stage.Version},
	}}
}

// ended gives the entrants their verdicts after the commit, and passes them to the dispatcher.
func (s *shipment) ended(err error) {
	q, d, stored := s.queue, s.dispatcher, &s.intake.Stored
	if err != nil {
		q.Hint() // it may have landed all the same
		return
	}
	q.meter.stored(&s.intake)
	fresh := make([]*entry, 0, len(s.entrants))
	last, size := stored.Previous, int64(0)
	for i, e := range s.entrants {
		a := s.intake.Arrivals[i]
		// What a second try finds stored is most likely its own first.
		e.verdict = devices.Verdict{ID: strconv.FormatInt(stored.IDs[i], 10), Duplicate: !stored.Fresh[i] && !a.InDoubt}
		if !stored.Fresh[i] {
			continue
		}
		if last = stored.IDs[i]; a.State == repository.Queued {
			e.message.ID = e.verdict.ID
			p := newParcel(e.message, a.Progress)
			p.hops, p.copies, p.cached = a.Hops, a.Copies, true
			fresh = append(fresh, &entry{parcel: p,
				Ref: repository.Ref{ID: last, Size: int32(len(a.Body)), MetaSize: int32(len(a.Meta)), Extra: a.Weight(), Key: a.Key, Rule: a.Rule}, untouched: a.Untouched()})
			size += fresh[len(fresh)-1].size()
		}
	}
	if d == nil || d != q.dispatcher.Load() {
		q.Hint()
		return
	}
	d.update(func() {
		d.announced = max(d.announced, stored.Revision)
		d.borrow(min(d.window.idleBytes+size, d.window.cacheBytes))
		d.window.offer(stored.Previous, last, fresh, d.current() && !d.gated())
	})
}
