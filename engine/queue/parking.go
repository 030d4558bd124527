package queue

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// A key that waits for a retry takes an entry of the window. So that any number
// of them leave room for other keys, a window with many leaves them to the
// database: it parks them. Every retry beyond the horizon is then parked, with
// its key's later messages, and reads leave those out. As time passes the
// feeder moves the horizon, and reads the keys that it has passed.
//
// Only the feeder parks and moves the horizon, so no read is under way when it does.

// A parking is a window's state of parked retries.
type parking struct {
	parked  bool
	horizon repository.Horizon
	// retryAt is when the first parked retry is due, or earlier.
	retryAt time.Time
	// toPark are the strands that were found beyond the horizon, and are still in the window.
	toPark []alarm
}

// isDue reports whether a message may run now, as far as its own time goes.
func (w *window) isDue(e *entry, now time.Time) bool {
	return e.DueAt.IsZero() || !e.DueAt.After(now) && (!w.parked || w.horizon.Covers(e.Ref))
}

func (w *window) wantsParking() bool {
	return len(w.toPark) > 0 || !w.strict && len(w.sleeping) >= w.maxSleeping
}

// park drops the strands whose first message is beyond the horizon.
func (w *window) park(now time.Time) {
	if !w.parked && len(w.sleeping) >= w.maxSleeping {
		w.parked, w.horizon, w.retryAt = true, repository.Horizon{At: now}, time.Time{}
	}
	candidates := w.toPark
	if w.parked {
		candidates, w.sleeping = append(candidates, w.sleeping...), nil
	}
	w.toPark = nil
	for _, a := range candidates {
		s := a.strand
		if !s.alarm.Equal(a.at) || len(s.waiting) == 0 {
			continue
		}
		s.alarm = time.Time{}
		if w.parked && !s.running && !w.horizon.Covers(s.waiting[0].Ref) {
			w.retryAt = earlier(w.retryAt, s.waiting[0].DueAt)
			w.drop(s, 0)
			s.spilled = false
			s.spills++
		}
		w.list(s)
	}
	if w.parked && w.retryAt.IsZero() {
		w.retryAt = now
	}
}

// unpark takes in what a read of limit retries found beyond the horizon, and moves the horizon past those that are due.
func (w *window) unpark(refs []repository.Ref, limit int, now time.Time) {
	w.retryAt = now.Add(w.retryGap)
	for _, ref := range refs {
		if ref.DueAt.After(now) {
			w.retryAt = ref.DueAt
			return
		}
		w.horizon = repository.Horizon{At: ref.DueAt, ID: ref.ID}
		if ref.Key == "" {
			w.admit(&entry{Ref: ref})
		} else {
			w.reread(ref.Key)
		}
	}
	w.parked = len(refs) == limit
}

// retryPage is how many parked retries one read looks at.
const retryPage = 500

func (d *dispatcher) readRetries(ctx context.Context, beyond repository.Horizon) error {
	limit := retryPage
	d.mu.Lock()
	if d.window.retryGap > 0 {
		limit = 1
	}
	d.mu.Unlock()
	refs, err := d.DB.Retries(ctx, d.ID, beyond, limit)
	if err == nil {
		d.update(func() { d.window.unpark(refs, limit, time.Now()) })
	}
	return err
}
