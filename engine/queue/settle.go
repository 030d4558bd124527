package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A result is the outcome of one attempt, ready to be stored.
type result struct {
	messages.Settlement
	successors handover
	// item and attempt are what the result was made from. They are nil if no lane
	// ran the message, or if it waits for room in the next queue.
	item    *item
	attempt *stage.Attempt
}

// A settleRequest is one lane's part of a commit.
type settleRequest struct {
	results []*result
	err     error
}

// settle commits the results, and retries while the database is unavailable.
// It fails only if a target is full, the lease is lost, or ctx ends.
func (d *dispatcher) settle(ctx context.Context, results []*result, mode commitMode) error {
	if len(results) == 0 {
		return nil
	}
	size := 0
	for _, r := range results {
		size += int(r.ExtraSize())
		for _, items := range r.successors {
			size += items.size()
		}
	}
	return d.retry(ctx, func() error {
		request := &settleRequest{results: results}
		if mode == sharedCommit {
			d.commits.do(request, size)
		} else {
			d.commits.commit([]*settleRequest{request})
		}
		return request.err
	})
}

// commit settles the requests in one transaction, and sets each request's err.
// It leaves out attempts that are settled already, for example by a commit whose answer was lost.
func (d *dispatcher) commit(ctx context.Context, requests []*settleRequest) {
	var results []*result
	for _, r := range requests {
		results = append(results, r.results...)
	}
	err := d.commitOnce(ctx, results)
	for errors.Is(err, repository.ErrStale) || errors.Is(err, repository.ErrRaced) {
		var unsettled []bool
		unsettled, err = messages.Unsettled(ctx, d.DB, d.ID, settlements(results))
		if err != nil {
			break
		}
		rest := results[:0]
		for i, r := range results {
			if unsettled[i] {
				rest = append(rest, r)
			}
		}
		results = rest
		if len(results) > 0 {
			err = d.commitOnce(ctx, results)
		}
	}
	if err == nil {
		d.SetDatabaseHealth(nil)
		d.queue.meter.settled(requests)
		d.queue.quotaWaiters.signalRoom()
		d.ServerQuotaWaiters.signalRoom()
	}
	for _, r := range requests {
		r.err = err
	}
}

func (d *dispatcher) commitOnce(ctx context.Context, results []*result) error {
	var handovers []handover
	for _, r := range results {
		if r.successors != nil {
			handovers = append(handovers, r.successors)
		}
	}
	batches, inserts, err := batchHandovers(ctx, handovers...)
	if err != nil {
		return err
	}
	began := time.Now()
	revision, err := d.settler.Settle(ctx, d.DB, d.lease, settlements(results), inserts...)
	took := time.Since(began)
	for _, batch := range batches {
		batch.finish(err)
	}
	d.mu.Lock()
	d.latestRevision = max(d.latestRevision, revision)
	if err == nil {
		d.settledAt = time.Now()
	}
	d.mu.Unlock()
	if err == nil && d.overlap != nil {
		d.overlap.noteCommit(ctx, took)
	}
	return err
}

func settlements(results []*result) []*messages.Settlement {
	all := make([]*messages.Settlement, len(results))
	for i, r := range results {
		all[i] = &r.Settlement
	}
	return all
}

// storeResults stores the results, and reports whether they are durable. It gives up if the
// lease is lost or l.settleCtx ends. If a target queue is full, it stores the message as queued,
// and does the hand-over later: see full_target.go.
func (l *lane) storeResults(results []*result) bool {
	deferred := map[*result]deferral{}
	mode := sharedCommit
	for {
		err := l.storeResultsOnce(results, deferred, mode)
		if err == nil {
			return l.handOverDeferred(results, deferred) == nil
		}
		full, isFull := errors.AsType[repository.FullError](err)
		switch {
		case !isFull:
			return false
		case mode == sharedCommit:
			// Another lane's results may have filled the target, so try these alone first.
			mode = separateCommit
		default:
			l.deferFor(full.Queue, results, deferred)
		}
	}
}

// storeResultsOnce settles the results. In place of a deferred one, it settles its [deferral.beforeHandover].
func (l *lane) storeResultsOnce(results []*result, deferred map[*result]deferral, mode commitMode) error {
	if len(deferred) > 0 {
		results = slices.Clone(results)
	}
	for i, r := range results {
		if waiting, isDeferred := deferred[r]; isDeferred {
			results[i] = waiting.beforeHandover
			continue
		}
		if err := r.successors.checkWaitLists(); err != nil {
			return err
		}
	}
	return l.settle(l.settleCtx, results, mode)
}
