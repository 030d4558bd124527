package queue

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// load sees that the taken entries have their bodies, and returns those to
// run. The database has the last word: one that is no longer queued is
// dropped, and one that is not due goes back, with its strand's later ones.
func (d *dispatcher) load(ctx context.Context, taken []*entry) (ready []*entry, back []repository.Ref, ok bool) {
	gone := map[*entry]bool{}
	for failures := 0; ; {
		d.mu.Lock()
		var needed []*entry
		var reading chan struct{}
		for _, e := range taken {
			if e.loading != nil {
				reading = e.loading
			} else if e.parcel == nil && !gone[e] {
				needed = append(needed, e)
			}
		}
		if needed == nil {
			d.mu.Unlock()
			if reading == nil {
				break
			}
			<-reading
			continue
		}
		if err := d.read(ctx, needed); err != nil {
			if failures++; !d.failed(ctx, err, failures) {
				return nil, nil, false
			}
			continue
		}
		for _, e := range needed {
			gone[e] = e.parcel == nil
		}
	}

	now := time.Now()
	var stalled *strand
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range taken {
		switch {
		case gone[e]:
		case e.strand == stalled || !d.window.isDue(e, now) && !e.skipsWait(now):
			stalled, back = e.strand, append(back, e.Ref)
		default:
			e.parcel.strict, e.parcel.rule = d.window.strict, d.window.ruleOf(e.Ref)
			ready = append(ready, e)
		}
	}
	return ready, back, true
}

// readAhead has the next bodies read while the lanes work, so that they need not wait for them.
func (d *dispatcher) readAhead(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.appetite:
		}
		d.mu.Lock()
		_ = d.read(ctx, nil) // the lane that needs one of them reads again, and deals with the error
	}
}

// read loads the needed entries and those that come next. It is called with
// the lock held, and returns with it released.
func (d *dispatcher) read(ctx context.Context, needed []*entry) error {
	d.borrow(d.window.readBytes)
	all := slices.Concat(needed, d.window.upcoming(time.Now(), needed))
	if d.repay(); len(all) == 0 {
		d.mu.Unlock()
		return nil
	}
	done := make(chan struct{})
	defer close(done)
	refs := make([]repository.Ref, len(all))
	for i, e := range all {
		refs[i], e.loading = e.Ref, done
		refs[i].Untouched = e.untouched
	}
	d.mu.Unlock()

	loaded, err := d.DB.Load(ctx, d.ID, refs)
	parcels := make([]*parcel, len(all))
	for i, ref := range refs {
		if w := loaded[ref.ID]; w != nil && err == nil {
			parcels[i] = unpack(w)
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for i, e := range all {
		if e.loading != done {
			continue // the window has let go of it
		}
		if e.loading = nil; parcels[i] != nil {
			e.parcel, e.Ref = parcels[i], loaded[e.ID].Ref
		} else if !e.running {
			d.window.release(e)
		}
	}
	return err
}
