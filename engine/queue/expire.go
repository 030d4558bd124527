package queue

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository/messages"
)

const (
	// expirePageSize is how many messages one read of a sweep examines.
	expirePageSize = 500
	// minSweepInterval is the least time between two sweeps.
	minSweepInterval = 250 * time.Millisecond
)

// expiry returns when a message expires, or zero if the queue has no expire_after.
func (q *Queue) expiry(p *record.Progress) time.Time {
	if q.Settings.ExpireAfter == 0 {
		return time.Time{}
	}
	return p.QueuedAt.Add(q.Settings.ExpireAfter)
}

// expired returns the attempt that filters an expired message.
func (q *Queue) expired(it *item) *stage.Attempt {
	attempt := q.filtered(it.message, "it expired after waiting "+units.FormatDuration(q.Settings.ExpireAfter))
	attempt.Requeues = it.row.Requeues
	return attempt
}

// runExpiry filters expired messages until ctx ends. Lanes filter them too,
// but a lane never reaches the messages of a queue or a key that is paused or held.
func (d *dispatcher) runExpiry(ctx context.Context) {
	var floor, revision int64
	for {
		began := time.Now()
		d.mu.Lock()
		if revision != d.control.Revision {
			revision = d.control.Revision
			floor = 0 // a requeue may have put a message below it
		}
		d.mu.Unlock()
		var next time.Time
		err := d.retry(ctx, func() (err error) {
			next, err = d.sweep(ctx, time.Now(), &floor)
			return err
		})
		if err != nil {
			return
		}
		// Pause longer after a slow sweep, to limit the load on the database.
		pause := max(minSweepInterval, min(4*time.Since(began), 5*time.Second))
		if !backoff.Sleep(ctx, max(time.Until(next), pause)) {
			return
		}
	}
}

// sweep filters the messages that have expired by now, and returns when the next one expires.
// No message up to the id floor is waiting. sweep starts after it, and raises it.
func (d *dispatcher) sweep(ctx context.Context, now time.Time, floor *int64) (next time.Time, err error) {
	next = now.Add(d.Settings.ExpireAfter)
	after := *floor
	allExpired := true
	for more := true; more; {
		page, err := messages.Oldest(ctx, d.DB, d.ID, after, expirePageSize)
		if err != nil {
			return next, err
		}
		more = len(page) == expirePageSize
		var results []*result
		newFloor := *floor

		// Skip the messages that are running now. A lane that takes one later finds it expired too, and does not run it.
		d.mu.Lock()
		for _, stored := range page {
			after = stored.ID
			expiry := d.queue.expiry(&stored.Progress)
			if !expiry.After(now) && stored.State == record.Queued && !d.window.isRunning(stored.ID) {
				it := newItem(*stored, new(devices.Message))
				progress := d.queue.progress(it, d.queue.expired(it))
				results = append(results, &result{Settlement: messages.Settlement{Ref: stored.Ref(), Progress: progress}})
				if allExpired {
					newFloor = stored.ID
				}
				continue
			}
			allExpired = false
			next = earlier(next, expiry)
			if expiry.After(now) && stored.Requeues == 0 {
				more = false // all later messages arrived after this one, and so expire after it
				break
			}
		}
		d.mu.Unlock()

		// Don't share the commit. A lane may be settling one of these too, and one commit cannot store two results for one message.
		if err := d.settle(ctx, results, separateCommit); err != nil {
			return next, err
		}
		*floor = newFloor
		d.update(func() { d.window.removeSettled(settlements(results)) })
	}
	return next, nil
}
