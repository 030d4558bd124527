package queue

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

// feed keeps the window filled and the control current, until ctx ends. It
// makes one read at a time, so its reads never race each other.
func (d *dispatcher) feed(ctx context.Context) {
	poll := time.NewTicker(d.Settings.EmptySleep)
	defer poll.Stop()
	for failures := 0; ctx.Err() == nil; {
		d.mu.Lock()
		chore, wakeAt := d.nextChore(time.Now())
		d.mu.Unlock()

		if chore != nil {
			err := chore(ctx)
			if err == nil {
				failures = 0
			} else if failures++; !d.failed(ctx, err, failures) {
				return
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-d.stir:
		case <-alarmAt(wakeAt):
		case <-poll.C:
			d.update(func() { d.window.behind = true; d.yield() })
		}
	}
}

// nextChore returns the most urgent read, or else when one will be due.
func (d *dispatcher) nextChore(now time.Time) (chore func(context.Context) error, wakeAt time.Time) {
	w := d.window
	if !d.current() {
		return d.readControl, wakeAt
	}
	if id := d.grantable(); id != 0 {
		return func(ctx context.Context) error { return d.grant(ctx, id) }, wakeAt
	}
	if !d.returnAt.IsZero() {
		if wakeAt = d.returnAt; !wakeAt.After(now) {
			if w.room() <= 0 {
				w.rewind() // what returns may belong ahead of all that fills the window
			}
			return d.returnDue, wakeAt
		}
	}
	if m, ok := w.nextMeal(); ok {
		m.Range = d.gate(m.Range)
		return func(ctx context.Context) error { return d.readKey(ctx, m) }, wakeAt
	}
	if d.wantsPage() {
		w.behind = false
		r := d.gate(repository.Range{After: w.position, Limit: pageSize})
		return func(ctx context.Context) error { return d.readPage(ctx, r) }, wakeAt
	}
	return nil, wakeAt
}

func (d *dispatcher) gate(r repository.Range) repository.Range {
	r.PausedKeys, r.Holds = d.control.PausedKeys, d.control.Holds && !d.strict()
	return r
}

func (d *dispatcher) readControl(ctx context.Context) error {
	d.mu.Lock()
	heard, holds, first := d.control.Revision, d.holdsMade, d.holdsRead < 0
	d.mu.Unlock()
	if first && (!d.Stage.Holds || !d.strict()) {
		if err := d.DB.DropHolds(ctx, d.ID, d.Stage.Holds); err != nil {
			return err
		}
	}
	if first && d.Settings.ExpireAfter > 0 {
		if err := d.DB.CapDelays(ctx, d.ID, d.Settings.ExpireAfter); err != nil {
			return err
		}
	}
	control, err := d.DB.Control(ctx, d.lease, heard, d.strict() && d.Stage.Holds)
	if err != nil {
		return err
	}
	d.pacer.inherit(control.PacedAt)
	defer wake.Nudge(d.changed)
	d.update(func() {
		for _, key := range control.Reread {
			d.window.reread(key)
		}
		d.control, d.holdsRead, d.window.ceiling = control, holds, control.FirstHold
		d.returnBy(control.NextDue)
	})
	d.idle.Signal() // a lane has its alarm to set again after a pause
	return nil
}

// fresh reports whether a page agrees with the control that it was read under.
func (d *dispatcher) fresh(page repository.Page) bool {
	d.announced = max(d.announced, page.Revision)
	return d.current()
}

func (d *dispatcher) readPage(ctx context.Context, r repository.Range) error {
	page, err := d.DB.Read(ctx, d.ID, r)
	d.update(func() {
		if err == nil && d.fresh(page) && r.After <= d.window.position {
			d.window.advance(page)
			d.caughtUp = !page.More
		} else {
			d.window.behind = true
		}
	})
	return err
}

func (d *dispatcher) readKey(ctx context.Context, m meal) error {
	page, err := d.DB.Read(ctx, d.ID, m.Range)
	d.update(func() {
		if err == nil && d.fresh(page) {
			d.window.feed(m, page)
		} else {
			d.window.list(m.strand)
		}
	})
	return err
}

func (d *dispatcher) returnDue(ctx context.Context) error {
	d.mu.Lock()
	r := d.gate(repository.Range{Limit: max(1, min(pageSize, d.window.room()))})
	d.returnAt = time.Time{}
	d.mu.Unlock()
	now := time.Now()
	refs, next, err := d.DB.ReturnDue(ctx, d.lease, now, r)
	d.update(func() {
		if err != nil {
			// The commit may have landed, and then only reading from the start finds what it put back.
			d.window.rewind()
			d.returnBy(now)
			return
		}
		for _, ref := range refs {
			// An error may have come to hold the key since the statement began.
			if d.window.admit(&entry{Ref: ref}); d.holdsMade != d.holdsRead && !d.strict() && ref.Key != "" {
				d.window.reread(ref.Key)
			}
		}
		d.returnBy(next)
	})
	return err
}

// returnBy notes that a delayed message is due at the given time, unless that is zero.
func (d *dispatcher) returnBy(at time.Time) {
	if !at.IsZero() && (d.returnAt.IsZero() || at.Before(d.returnAt)) {
		d.returnAt = at
		wake.Nudge(d.stir)
	}
}
