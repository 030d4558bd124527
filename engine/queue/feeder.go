package queue

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/activity"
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
			d.feeder.Set(activity.State{Since: time.Now()})
			err := chore(ctx)
			d.feeder.Set(activity.State{})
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

// The kinds of read that take turns, so that a flood of one starves no other.
const (
	readsKey = iota
	returnsDelayed
	readsRetries
	readsPage
	choreKinds
)

// nextChore returns the next read, or else when one will be due.
func (d *dispatcher) nextChore(now time.Time) (chore func(context.Context) error, wakeAt time.Time) {
	w := d.window
	if !d.current() {
		return d.readControl, wakeAt
	}
	if id := d.grantable(); id != 0 {
		return func(ctx context.Context) error { return d.grant(ctx, id) }, wakeAt
	}
	w.goBack()
	if w.wantsParking() {
		w.park(now)
		d.rouse()
	}
	// isDue also notes the time of what is not.
	isDue := func(at time.Time) bool {
		if at.After(now) {
			wakeAt = earlier(wakeAt, at)
		}
		return !at.After(now)
	}
	if next := w.next; w.mayBegin() && isDue(next.lookAt) {
		return func(ctx context.Context) error { return d.beginSegment(ctx, next) }, wakeAt
	}
	wanted := [choreKinds]bool{
		readsKey:       len(w.hungry) > 0,
		returnsDelayed: !d.returnAt.IsZero() && isDue(d.returnAt),
		readsRetries:   w.parked && d.hasRoom() && len(w.hungry) < retryPage && isDue(w.retryAt),
		readsPage:      d.wantsPage(),
	}
	next := -1
	for kind := range wanted {
		if wanted[kind] && (next < 0 || d.lastChores[kind] < d.lastChores[next]) {
			next = kind
		}
	}
	if next < 0 {
		return nil, wakeAt
	}
	d.lastChores[next] = slices.Max(d.lastChores[:]) + 1
	return d.choreOf(next), wakeAt
}

func (d *dispatcher) choreOf(kind int) func(context.Context) error {
	w := d.window
	switch kind {
	case readsKey:
		m, ok := w.nextMeal()
		if !ok {
			return func(context.Context) error { return nil }
		}
		m.Range = d.gate(m.Range)
		return func(ctx context.Context) error { return d.readKey(ctx, m) }
	case returnsDelayed:
		if w.room() <= 0 {
			w.rewind() // what returns may belong ahead of all that fills the window
		}
		return d.returnDue
	case readsRetries:
		horizon := w.horizon
		return func(ctx context.Context) error { return d.readRetries(ctx, horizon) }
	}
	w.behind = false
	r := d.gate(repository.Range{After: w.position, Limit: pageSize})
	return func(ctx context.Context) error { return d.readPage(ctx, r) }
}

func (d *dispatcher) gate(r repository.Range) repository.Range {
	r.PausedKeys, r.Holds = d.control.PausedKeys, d.control.Holds && !d.window.strict
	if d.window.parked {
		r.Horizon = d.window.horizon
	}
	return r
}

// takeOver brings what is stored in line with the queue's settings, before its first message starts.
func (d *dispatcher) takeOver(ctx context.Context) error {
	if err := d.DB.NoteFirstRule(ctx, d.ID, d.rule); err != nil {
		return err
	}
	if !d.Stage.Holds {
		if err := d.DB.DropHolds(ctx, d.ID, false); err != nil {
			return err
		}
	}
	if d.Settings.ExpireAfter > 0 {
		if err := d.DB.CapDelays(ctx, d.ID, d.Settings.ExpireAfter); err != nil {
			return err
		}
	}
	return d.unmaskKeys(ctx)
}

func (d *dispatcher) readControl(ctx context.Context) error {
	d.mu.Lock()
	heard, holds, first, strict := d.control.Revision, d.holdsMade, d.holdsRead < 0, d.window.strict
	d.mu.Unlock()
	if first {
		if err := d.takeOver(ctx); err != nil {
			return err
		}
	}
	control, err := d.DB.Control(ctx, d.lease, heard, strict && d.Stage.Holds)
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
		d.window.firstRule = control.FirstRule
		d.window.retryAt = time.Now() // an operator may have ended a parked retry's wait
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
			d.caughtUp = !page.More && d.window.next == nil
			if d.caughtUp && d.window.rule == 0 {
				d.window.next = &boundary{id: d.window.position + 1, rule: d.rule}
			}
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
			d.window.admit(&entry{Ref: ref})
			if d.holdsMade != d.holdsRead && !d.window.strict && ref.Key != "" {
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
