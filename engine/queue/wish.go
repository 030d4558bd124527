package queue

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// grantable returns a message that has an operator's wish and is in no lane, or 0.
// While there is one no lane starts anything, so it stays out of them until the wish is granted.
func (d *dispatcher) grantable() int64 {
	for _, id := range d.control.Wishes {
		if e := d.window.entries[id]; e == nil || !e.running {
			return id
		}
	}
	return 0
}

func (d *dispatcher) grant(ctx context.Context, id int64) error {
	granted, err := d.DB.Grant(ctx, d.lease, id, d.grantTerms())
	if err != nil {
		return err
	}
	if granted.Kind == repository.WishError {
		d.meter.erroredByOperator(granted.Since)
	}
	if granted.Kind == repository.WishError || granted.Kind == repository.WishSkip {
		d.Overruled(granted.Device)
	}
	d.update(func() {
		d.announced = max(d.announced, granted.Revision)
		if granted.Kind == repository.WishRetry {
			d.hastened = append(d.hastened[max(0, len(d.hastened)-maxHastened+1):], id)
		}
	})
	d.line.free()
	d.Server.free()
	return nil
}

func (d *dispatcher) grantTerms() repository.GrantTerms {
	d.mu.Lock()
	defer d.mu.Unlock()
	terms := repository.GrantTerms{RetryAt: time.Now(), Holds: d.Stage.Holds, Strict: d.window.strict || d.strict(), Scrub: record.WithoutQuotes}
	if d.window.parked {
		// The horizon lags while retries are paced, and reads leave out what is beyond it.
		terms.RetryAt = earlier(terms.RetryAt, d.window.horizon.At.Add(-time.Microsecond))
	}
	return terms
}

// maxHastened is how many messages may wait for [dispatcher.promoteHastened]. One whose key is paused never comes.
const maxHastened = 16

// promoteHastened puts the messages that an operator wants tried now ahead of the other keys,
// once they have been read again. It is called with the lock held.
func (d *dispatcher) promoteHastened() {
	if len(d.hastened) == 0 || !d.current() {
		return
	}
	w := d.window
	d.hastened = slices.DeleteFunc(d.hastened, func(id int64) bool {
		e := w.entries[id]
		if e == nil {
			return false
		}
		if place := slices.Index(w.ready, e.strand); place > 0 {
			copy(w.ready[1:place+1], w.ready[:place])
			w.ready[0] = e.strand
		}
		return true
	})
}
