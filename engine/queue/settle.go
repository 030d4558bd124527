package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// A result is how one try ended, ready to be stored.
type result struct {
	repository.Settlement
	next handover
	// parcel and try are what it was made from.
	parcel *parcel
	try    *stage.Try
}

// A report is one lane's part of a commit.
type report struct {
	results []*result
	err     error
}

// record returns true once the results are durable. It gives up when the
// lease is lost, when recording ends, or when ctx ends while a target is full.
func (d *dispatcher) record(ctx, recording context.Context, results []*result) bool {
	var err error
	for _, r := range results {
		if err = r.next.blocked(); err != nil {
			break
		}
	}
	if err == nil {
		// A shared commit is refused for the sake of any of its lanes, so each then tries by itself.
		if err = d.settle(recording, results, true); isFull(err) {
			err = d.settle(recording, results, false)
		}
	}
	if full, ok := errors.AsType[repository.FullError](err); ok {
		err = d.outwait(ctx, recording, results, d.known(full.Queue))
	}
	return err == nil
}

// outwait records results when a target is full. It first stores how far each
// message has come, so that no send is repeated whatever happens during the
// wait, and so that every node can tell what the message is waiting for.
func (d *dispatcher) outwait(ctx, recording context.Context, results []*result, full *Queue) error {
	came, parked := time.Now(), slices.Clone(results)
	for i, r := range results {
		if r.next != nil {
			parked[i] = &result{Settlement: repository.Settlement{Ref: r.Ref, Progress: d.progress(r.parcel, r.try.Unhanded(fullReason(full)))}}
		}
	}
	if err := d.settle(recording, parked, false); err != nil {
		return err
	}
	for i, r := range results {
		if r.next != nil {
			r.Ref.Turn++
			if err := d.handOn(ctx, recording, came, r, parked[i].Progress); err != nil {
				return err
			}
		}
	}
	return nil
}

// handOn records a parked result when its targets have room, or filters its message if that expires first.
func (d *dispatcher) handOn(ctx, recording context.Context, came time.Time, r *result, parked repository.Progress) error {
	waiting := ctx
	if expiry := d.expiry(&parked); !expiry.IsZero() {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadline(ctx, expiry)
		defer cancel()
	}
	commit := func() error { return d.settle(recording, []*result{r}, false) }
	if err := r.next.whenRoom(waiting, came, commit); !errors.Is(err, devices.ErrFull) || ctx.Err() != nil {
		return err
	}
	p := newParcel(r.try.Message, parked)
	r.Progress, r.next = d.progress(p, d.expired(p)), nil
	return commit()
}

// settle commits results, and outlasts an outage. It fails only on a full
// target, a lost lease, or the end of ctx.
func (d *dispatcher) settle(ctx context.Context, results []*result, shared bool) error {
	if len(results) == 0 {
		return nil
	}
	size := 0
	for _, r := range results {
		size += int(r.Weight())
		for _, p := range r.next {
			size += p.size()
		}
	}
	for failures := 1; ; failures++ {
		mine := &report{results: results}
		if shared {
			d.settler.do(mine, size)
		} else {
			d.settler.commit([]*report{mine})
		}
		if mine.err == nil || isFull(mine.err) || !d.failed(ctx, mine.err, failures) {
			return mine.err
		}
	}
}

// commit settles the reports together. What turns out to be recorded already is left out.
func (d *dispatcher) commit(ctx context.Context, reports []*report) {
	var results []*result
	for _, r := range reports {
		results = append(results, r.results...)
	}
	err := d.commitOnce(ctx, results)
	for errors.Is(err, repository.ErrStale) || errors.Is(err, repository.ErrRaced) {
		var open []bool
		if open, err = d.DB.Unsettled(ctx, d.ID, settlements(results)); err != nil {
			break
		}
		rest := results[:0]
		for i, r := range results {
			if open[i] {
				rest = append(rest, r)
			}
		}
		if results = rest; len(results) > 0 {
			err = d.commitOnce(ctx, results)
		}
	}
	if err == nil {
		d.Trouble(nil)
		d.meter.settled(reports)
		d.line.free()
		d.Server.free()
	}
	for _, r := range reports {
		r.err = err
	}
}

func (d *dispatcher) commitOnce(ctx context.Context, results []*result) error {
	var handovers []handover
	for _, r := range results {
		if r.next != nil {
			handovers = append(handovers, r.next)
		}
	}
	shipments, intakes, err := shipAll(ctx, handovers...)
	if err != nil {
		return err
	}
	revision, err := d.DB.Settle(ctx, d.lease, settlements(results), intakes...)
	for _, s := range shipments {
		s.ended(err)
	}
	d.mu.Lock()
	d.announced = max(d.announced, revision)
	d.mu.Unlock()
	return err
}

func settlements(results []*result) []*repository.Settlement {
	all := make([]*repository.Settlement, len(results))
	for i, r := range results {
		all[i] = &r.Settlement
	}
	return all
}
