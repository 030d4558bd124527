package queue

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A feeder keeps a dispatcher's window filled and its control state current.
// It makes one read at a time, so its reads never race each other.
type feeder struct {
	*dispatcher
	// lastServed has a sequence number for each kind of read. The lowest is that of the kind that has waited longest.
	lastServed [readKinds]int
}

// run returns when ctx ends or the lease is lost.
func (f *feeder) run(ctx context.Context) {
	poll := time.NewTicker(f.Settings.EmptySleep)
	defer poll.Stop()
	for ctx.Err() == nil {
		var worked bool
		var wakeAt time.Time
		err := f.retry(ctx, func() (err error) {
			worked, wakeAt, err = f.doNextTask(ctx)
			return err
		})
		if err != nil {
			return
		}
		if worked {
			continue
		}
		select {
		case <-ctx.Done():
		case <-f.feederWake:
		case <-alarmAt(wakeAt):
		case <-poll.C:
			f.update(func() {
				f.window.mayHaveMore = true
				f.dropCacheIfIdle()
			})
		}
	}
}

// doNextTask does the next task if one is due. Otherwise it returns when one will be, or zero.
func (f *feeder) doNextTask(ctx context.Context) (worked bool, wakeAt time.Time, err error) {
	f.mu.Lock()
	task, wakeAt := f.nextTask(time.Now())
	f.mu.Unlock()
	if task == nil {
		return false, wakeAt, nil
	}
	f.feederActivity.Set(activity.State{Since: time.Now()})
	defer f.feederActivity.Set(activity.State{})
	return true, time.Time{}, task(ctx)
}

// The kinds of read that the feeder serves in rotation, so that many of one kind cannot starve another.
const (
	refillRead  = iota // the next messages of one key
	delayedRead        // the delayed messages that are due
	retriesRead        // the parked retries that are due
	pageRead           // the messages after the window's position
	readKinds
)

// A feederTask is one use of the database. It runs without the lock.
type feederTask func(context.Context) error

// nextTask returns the most urgent task. If none is due, it returns when one will be, or zero.
// It also makes the changes to the window that are safe only between reads. The caller must have the lock.
func (f *feeder) nextTask(now time.Time) (task feederTask, wakeAt time.Time) {
	w := f.window
	if !f.controlIsCurrent() {
		return f.readControl, wakeAt
	}
	if id := f.nextCommand(); id != 0 {
		return func(ctx context.Context) error { return f.applyCommand(ctx, id) }, wakeAt
	}
	w.returnToEarlierSegment()
	if w.wantsParking() {
		w.park(now)
		f.wakeWorkers()
	}

	if w.mayBeginSegment() {
		next := w.nextSegment
		if !next.checkAt.After(now) {
			return func(ctx context.Context) error { return f.beginSegment(ctx, next) }, wakeAt
		}
		wakeAt = next.checkAt
	}

	var wanted [readKinds]bool
	wanted[refillRead] = len(w.needsRefill) > 0
	wanted[pageRead] = f.wantsPage()
	wantAt := func(kind int, at time.Time) {
		if at.After(now) {
			wakeAt = earlier(wakeAt, at)
		} else {
			wanted[kind] = true
		}
	}
	if !f.delayedDueAt.IsZero() {
		wantAt(delayedRead, f.delayedDueAt)
	}
	if w.hasParkedRetries && f.hasRoom() && len(w.needsRefill) < retryPageSize {
		wantAt(retriesRead, w.firstParkedDue)
	}

	chosen := -1
	for kind := range wanted {
		if wanted[kind] && (chosen < 0 || f.lastServed[kind] < f.lastServed[chosen]) {
			chosen = kind
		}
	}
	if chosen < 0 {
		return nil, wakeAt
	}
	f.lastServed[chosen] = slices.Max(f.lastServed[:]) + 1
	return f.readOf(chosen), wakeAt
}

// readOf prepares a read of the given kind. The caller must have the lock.
func (f *feeder) readOf(kind int) feederTask {
	w := f.window
	switch kind {
	case refillRead:
		request, ok := w.nextRefill()
		if !ok {
			return func(context.Context) error { return nil }
		}
		request.Range = f.withoutBlockedKeys(request.Range)
		return func(ctx context.Context) error { return f.readRefill(ctx, request) }
	case delayedRead:
		if w.room() <= 0 {
			w.rewind() // make room: the delayed messages may be older than all of the entries
		}
		return f.queueDueMessages
	case retriesRead:
		horizon := w.parkedAfter
		return func(ctx context.Context) error { return f.readRetries(ctx, horizon) }
	}
	w.mayHaveMore = false
	r := f.withoutBlockedKeys(messages.Range{After: w.position, Limit: pageSize})
	return func(ctx context.Context) error { return f.readPage(ctx, r) }
}

// withoutBlockedKeys makes a read leave out the keys that are paused, held or parked.
func (f *feeder) withoutBlockedKeys(r messages.Range) messages.Range {
	r.SkipPaused = f.control.HasPausedKeys
	r.SkipHeld = f.control.HasHolds && !f.window.strict
	if f.window.hasParkedRetries {
		r.Horizon = f.window.parkedAfter
	}
	return r
}

// applySettings updates what is stored to match the queue's settings. It runs before the first message starts.
func (f *feeder) applySettings(ctx context.Context) error {
	if err := messages.SetFirstRule(ctx, f.DB, f.ID, f.queue.rule); err != nil {
		return err
	}
	if !f.Stage.HoldsOnError {
		if err := messages.ReleaseAllHolds(ctx, f.DB, f.ID); err != nil {
			return err
		}
	}
	if f.Settings.ExpireAfter > 0 {
		if err := messages.CapDelays(ctx, f.DB, f.ID, f.Settings.ExpireAfter); err != nil {
			return err
		}
	}
	return f.migrateMaskedKeys(ctx)
}

// readControl reads the control state, and updates the window for what has changed.
func (f *feeder) readControl(ctx context.Context) error {
	f.mu.Lock()
	lastRead := f.control.Revision
	localRevision := f.localRevision
	isFirstRead := !f.controlLoaded
	strict := f.window.strict
	f.mu.Unlock()
	if isFirstRead {
		if err := f.applySettings(ctx); err != nil {
			return err
		}
	}
	errorHoldsWholeQueue := strict && f.Stage.HoldsOnError
	control, err := messages.ReadControl(ctx, f.DB, f.lease, lastRead, errorHoldsWholeQueue)
	if err != nil {
		return err
	}
	// Keep the throttle's gap after the last message that the previous owner may have started.
	f.queue.throttle.inherit(control.LastThrottledStart)
	defer wake.Signal(f.queue.ownerSource.changed)
	f.update(func() {
		for _, key := range control.Reread {
			f.window.reread(key)
		}
		f.window.firstHold = control.FirstHold
		f.localRevisionRead = localRevision
		f.controlLoaded = true
		f.control = control
		f.window.firstRule = control.FirstRule
		f.window.firstParkedDue = time.Now() // an operator may have ended a parked retry's wait
		f.noteDelayedDue(control.NextDue)
	})
	f.idle.Signal() // after a pause, a lane must set the alarm again
	return nil
}

// acceptPage records a page's revision, and reports whether the page may be used.
// It may not if the control state has changed, because it could include a key that is now blocked.
func (f *feeder) acceptPage(page messages.Page) bool {
	f.latestRevision = max(f.latestRevision, page.Revision)
	return f.controlIsCurrent()
}

func (f *feeder) readPage(ctx context.Context, r messages.Range) error {
	page, err := messages.Read(ctx, f.DB, f.ID, r)
	f.update(func() {
		w := f.window
		accepted := err == nil && f.acceptPage(page)
		rewound := r.After > w.position
		if !accepted || rewound {
			w.mayHaveMore = true
			return
		}
		w.advance(page)
		f.caughtUp = !page.More && w.nextSegment == nil
		if f.caughtUp && w.segmentRule == 0 {
			// The queue is empty, so its first segment has the current settings.
			w.nextSegment = &boundary{id: w.position + 1, rule: f.queue.rule}
		}
	})
	return err
}

func (f *feeder) readRefill(ctx context.Context, request refill) error {
	page, err := messages.Read(ctx, f.DB, f.ID, request.Range)
	f.update(func() {
		accepted := err == nil && f.acceptPage(page)
		if accepted {
			f.window.applyRefill(request, page)
		} else {
			f.window.updateLists(request.keyQueue)
		}
	})
	return err
}

// queueDueMessages queues the delayed messages that are due, and adds them to the window.
func (f *feeder) queueDueMessages(ctx context.Context) error {
	f.mu.Lock()
	r := f.withoutBlockedKeys(messages.Range{Limit: max(1, min(pageSize, f.window.room()))})
	f.delayedDueAt = time.Time{}
	f.mu.Unlock()
	now := time.Now()
	refs, next, err := messages.QueueDueMessages(ctx, f.DB, f.lease, now, r)
	f.update(func() {
		if err != nil {
			// The commit may have succeeded. Only a read from the start finds the messages that it has queued.
			f.window.rewind()
			f.noteDelayedDue(now)
			return
		}
		for _, ref := range refs {
			f.window.admit(&entry{Ref: ref})
			// A lane may have stored a hold on the key since the statement began.
			if f.localRevision != f.localRevisionRead && !f.window.strict && ref.Key != "" {
				f.window.reread(ref.Key)
			}
		}
		f.noteDelayedDue(next)
	})
	return err
}

// noteDelayedDue notes that a delayed message is due at the given time, unless that is zero.
func (d *dispatcher) noteDelayedDue(at time.Time) {
	if !at.IsZero() && (d.delayedDueAt.IsZero() || at.Before(d.delayedDueAt)) {
		d.delayedDueAt = at
		wake.Signal(d.feederWake)
	}
}
