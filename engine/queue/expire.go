package queue

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
)

const (
	expireStep = 500
	// expireRest is the least time between two sweeps.
	expireRest = 250 * time.Millisecond
)

// expiry returns when a message will have waited too long, or zero if it never will.
func (q *Queue) expiry(p *repository.Progress) time.Time {
	if q.Settings.ExpireAfter == 0 {
		return time.Time{}
	}
	return p.Since.Add(q.Settings.ExpireAfter)
}

// expired returns the try that filters a message for having waited too long.
func (q *Queue) expired(p *parcel) *stage.Try {
	t := q.filtered(p.message, "it expired after waiting "+units.FormatDuration(q.Settings.ExpireAfter))
	t.Resends = p.stored.Resends
	return t
}

// expire filters what has waited too long, until ctx ends. Lanes do so too,
// but never come to the messages of a queue or a key that is stopped.
func (d *dispatcher) expire(ctx context.Context) {
	var floor, revision int64
	for {
		began := time.Now()
		d.mu.Lock()
		if revision != d.control.Revision {
			floor, revision = 0, d.control.Revision // a requeue may have put a message below it
		}
		d.mu.Unlock()
		next, err := d.sweep(ctx, began, &floor)
		if err != nil {
			d.failed(ctx, err, 1)
			next = began
		}
		if !backoff.Sleep(ctx, max(time.Until(next), expireRest, min(4*time.Since(began), 5*time.Second))) {
			return
		}
	}
}

// sweep filters the messages that have expired by now, and returns when the
// next will have. It raises floor to the id up to which nothing waits.
func (d *dispatcher) sweep(ctx context.Context, now time.Time, floor *int64) (next time.Time, err error) {
	next = now.Add(d.Settings.ExpireAfter)
	for after, bare, more := *floor, true, true; more; {
		oldest, err := d.DB.Oldest(ctx, d.ID, after, expireStep)
		if err != nil {
			return next, err
		}
		more = len(oldest) == expireStep
		var results []*result
		cleared := *floor
		// A lane that starts after this finds the message expired too, so only those running now are left to theirs.
		d.mu.Lock()
		for _, w := range oldest {
			after = w.Ref.ID
			expiry, e := d.expiry(&w.Progress), d.window.entries[w.Ref.ID]
			if !expiry.After(now) && w.State == repository.Queued && (e == nil || !e.running) {
				p := newParcel(new(devices.Message), w.Progress)
				results = append(results, &result{Settlement: repository.Settlement{Ref: w.Ref, Progress: d.progress(p, d.expired(p))}})
				if bare {
					cleared = after
				}
				continue
			}
			if next, bare = earlier(next, expiry), false; expiry.After(now) && w.Resends == 0 {
				more = false // all beyond it came later still
				break
			}
		}
		d.mu.Unlock()
		// A lane may be settling one of these too, and one commit cannot settle a message twice.
		if err := d.settle(ctx, results, false); err != nil {
			return next, err
		}
		*floor = cleared
		d.update(func() { d.window.forget(settlements(results)) })
	}
	return next, nil
}
