package queue

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// Each key that waits for a retry uses one entry of the window. In a long outage those
// could fill the window, and leave no room for other keys. So when there are many, the
// window parks them: it drops their entries, and leaves the messages in the database.
//
// The horizon, parkedAfter, is a point in time. Every retry that is due after it is parked, together with the
// later messages of its key, and reads leave them out. As time passes the feeder moves the
// horizon forward, and reads the keys whose retries it has passed.
//
// Only the feeder parks retries and moves the horizon, so no read is in progress when that happens.

// A parking is a window's state of parked retries.
type parking struct {
	// hasParkedRetries says that retries after the horizon are parked.
	hasParkedRetries bool
	parkedAfter      messages.Horizon
	// firstParkedDue is when the first parked retry is due, or earlier.
	firstParkedDue time.Time
	// toPark lists the key queues that began to sleep while retries are parked. The feeder has yet to drop them.
	toPark []alarm
}

// isDue reports whether a message has no retry to wait for, or its retry is due and not parked.
func (w *window) isDue(e *entry, now time.Time) bool {
	if e.DueAt.IsZero() {
		return true
	}
	return !e.DueAt.After(now) && (!w.hasParkedRetries || w.parkedAfter.Covers(e.Ref))
}

func (w *window) wantsParking() bool {
	return len(w.toPark) > 0 || (!w.strict && len(w.sleeping) >= w.maxSleeping)
}

// park drops the entries of each key whose first message is due after the horizon.
func (w *window) park(now time.Time) {
	if !w.hasParkedRetries && len(w.sleeping) >= w.maxSleeping {
		w.hasParkedRetries = true
		w.parkedAfter = messages.Horizon{At: now}
		w.firstParkedDue = time.Time{}
	}
	candidates := w.toPark
	if w.hasParkedRetries {
		candidates = append(candidates, w.sleeping...)
		w.sleeping = nil
	}
	w.toPark = nil
	for _, a := range candidates {
		kq := a.keyQueue
		if !kq.wakeAt.Equal(a.at) || len(kq.waiting) == 0 {
			continue // the alarm is out of date
		}
		kq.wakeAt = time.Time{}
		if w.hasParkedRetries && !kq.running && !w.parkedAfter.Covers(kq.waiting[0].Ref) {
			w.firstParkedDue = earlier(w.firstParkedDue, kq.waiting[0].DueAt)
			w.drop(kq, 0)
			kq.truncated = false
			kq.generation++
		}
		w.updateLists(kq)
	}
	if w.hasParkedRetries && w.firstParkedDue.IsZero() {
		w.firstParkedDue = now
	}
}

// unpark moves the horizon past the retries that are due, and has their keys read again.
// refs is the result of a read for up to limit parked retries. If no more are left, parking ends.
func (w *window) unpark(refs []record.Ref, limit int, now time.Time) {
	w.firstParkedDue = now.Add(w.retryGap)
	for _, ref := range refs {
		if ref.DueAt.After(now) {
			w.firstParkedDue = ref.DueAt
			return
		}
		w.parkedAfter = messages.Horizon{At: ref.DueAt, ID: ref.ID}
		if ref.Key == "" {
			w.admit(&entry{Ref: ref})
		} else {
			w.reread(ref.Key)
		}
	}
	w.hasParkedRetries = len(refs) == limit
}

// retryPageSize is how many parked retries one read returns.
const retryPageSize = 500

func (f *feeder) readRetries(ctx context.Context, beyond messages.Horizon) error {
	limit := retryPageSize
	f.mu.Lock()
	if f.window.retryGap > 0 {
		limit = 1
	}
	f.mu.Unlock()
	refs, err := messages.Retries(ctx, f.DB, f.ID, beyond, limit)
	if err == nil {
		f.update(func() { f.window.unpark(refs, limit, time.Now()) })
	}
	return err
}
