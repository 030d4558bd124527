package queue

import (
	"context"
	"errors"
	"time"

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
	if err == nil {
		d.settledAt = time.Now()
	}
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
