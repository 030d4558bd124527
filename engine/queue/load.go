package queue

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// load reads the bodies of the taken entries, and returns the entries to run. It drops an entry that is no
// longer queued in the database. An entry that is not due goes in notDue, with the later ones of its key.
// It reports false if the lane must end.
func (l *lane) load(taken []*entry) (loaded []*entry, notDue []record.Ref, ok bool) {
	notQueued := map[*entry]bool{}
	if err := l.retry(l.ctx, func() error { return l.readMissing(taken, notQueued) }); err != nil {
		return nil, nil, false
	}
	now := time.Now()
	var waiting *keyQueue
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range taken {
		if notQueued[e] {
			continue
		}
		due := e.keyQueue != waiting && (l.window.isDue(e, now) || e.probeMayRunEarly(now))
		if !due {
			waiting = e.keyQueue
			notDue = append(notDue, e.Ref)
			continue
		}
		e.item.row.OrderRule = l.window.ruleOf(e.Ref)
		e.item.strict = l.window.strict
		loaded = append(loaded, e)
	}
	return loaded, notDue, true
}

// readMissing returns when each of the entries has its item, or is in notQueued.
func (l *lane) readMissing(taken []*entry, notQueued map[*entry]bool) error {
	for {
		l.mu.Lock()
		var missing []*entry
		var otherRead chan struct{}
		for _, e := range taken {
			if e.loading != nil {
				otherRead = e.loading
			} else if e.item == nil && !notQueued[e] {
				missing = append(missing, e)
			}
		}
		if missing == nil {
			l.mu.Unlock()
			if otherRead == nil {
				return nil
			}
			<-otherRead
			continue
		}
		if err := l.readBodies(l.ctx, missing); err != nil { // readBodies releases the lock
			return err
		}
		for _, e := range missing {
			notQueued[e] = e.item == nil
		}
	}
}

// runPrefetcher reads the next bodies while the lanes work, so that the lanes need not wait for them.
func (d *dispatcher) runPrefetcher(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.prefetch:
		}
		d.mu.Lock()
		_ = d.readBodies(ctx, nil) // the lane that needs one of them reads again, and deals with the error
	}
}

// readBodies reads the bodies of the needed entries, and of those that run next.
// The caller must have the lock. It is released when readBodies returns.
func (d *dispatcher) readBodies(ctx context.Context, needed []*entry) error {
	d.reserveCache(d.window.readBytes)
	all := slices.Concat(needed, d.window.upcoming(time.Now(), needed))
	d.releaseUnusedCache()
	if len(all) == 0 {
		d.mu.Unlock()
		return nil
	}
	done := make(chan struct{})
	defer close(done)
	refs := make([]record.Ref, len(all))
	for i, e := range all {
		e.loading = done
		refs[i] = e.Ref
		refs[i].Fresh = e.untouched
	}
	d.mu.Unlock()

	loaded, err := messages.Load(ctx, d.DB, d.ID, refs)
	items := make([]*item, len(all))
	for i, ref := range refs {
		if stored := loaded[ref.ID]; stored != nil && err == nil {
			items[i] = loadedItem(stored)
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for i, e := range all {
		if e.loading != done {
			continue // the window has dropped the entry or its body meanwhile
		}
		e.loading = nil
		if items[i] != nil {
			e.item = items[i]
			e.Ref = loaded[e.ID].Ref()
			e.Requeued = loaded[e.ID].Requeues > 0
		} else if !e.running {
			d.window.dropBody(e)
		}
	}
	return err
}
