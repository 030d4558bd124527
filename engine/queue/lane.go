package queue

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

// lane runs messages until ctx ends. It starts one only after the last is
// committed, which is why a crash repeats at most one, or one batch.
func (d *dispatcher) lane(ctx, work, recording context.Context, tracker *activity.Tracker) {
	work, usage := d.Budget.LaneProducts.Open(activity.With(work, tracker))
	recording = usage.Attach(activity.With(recording, tracker))
	ctx = activity.With(ctx, tracker)
	prober := prober{d, ctx, work, recording}
	d.leftProbes.Do(func() { d.leftProbesDone = prober.finishLeftProbes() })
	if !d.leftProbesDone {
		return
	}
	for taken, gap := d.acquire(tracker); taken != nil; taken, gap = d.acquire(tracker) {
		probes, goesOn := d.turn(ctx, work, recording, taken, gap)
		usage.Release()
		if probes != nil {
			goesOn = prober.runRound(probes)
		}
		tracker.Set(activity.State{})
		if !goesOn {
			return
		}
	}
}

// turn runs and settles what a lane has taken, and reports whether the lane goes on.
// It may return a round of probes, which the lane must run.
func (d *dispatcher) turn(ctx, work, recording context.Context, taken []*entry, gap time.Duration) (*round, bool) {
	claim := d.claim(taken)
	defer claim.Release()
	if !d.awaitRoom(ctx, claim, taken, gap) {
		if gap > 0 {
			d.pacer.unclaim()
		}
		back := make([]repository.Ref, len(taken))
		for i, e := range taken {
			back[i] = e.Ref
		}
		d.finish(taken, back, nil)
		return nil, ctx.Err() == nil
	}
	ready, back, ok := d.load(ctx, taken)
	leave := func() {}
	switch {
	case len(ready) > 0 && d.Settings.Mode == config.Synchronous:
		var joined bool
		if leave, joined = d.join(ctx, ready[0].Key, gap); !joined {
			ready, back, ok = nil, []repository.Ref{ready[0].Ref}, ctx.Err() == nil
		}
	case gap > 0 && len(ready) == 0:
		d.pacer.unclaim()
	case gap > 0:
		if err := d.start(ctx, gap); err != nil {
			ready, back, ok = nil, []repository.Ref{ready[0].Ref}, d.failed(ctx, err, 3)
		}
	}
	if !ok {
		return nil, false
	}
	results, untouched, err := d.run(ctx, work, recording, ready)
	recorded := err == nil && d.record(ctx, recording, results)
	if leave(); !recorded {
		return nil, false
	}
	return d.finish(taken, append(back, untouched...), results), true
}

// join gets a stored message one of a synchronous queue's slots, which it
// shares with the arrivals, and reports whether it may start. leave gives the slot back.
func (d *dispatcher) join(ctx context.Context, key string, gap time.Duration) (leave func(), joined bool) {
	if gap > 0 {
		d.pacer.unclaim() // an arrival may be waiting for the claim in the slot
	}
	names := slotNames(key, "", "")
	defer activity.Wait(ctx, "a lane that arriving messages have")()
	if d.slots.take(ctx, names) != nil {
		return func() {}, false
	}
	if d.clearToStart(ctx) != nil {
		d.slots.give(names)
		return func() {}, false
	}
	return func() { d.slots.give(names) }, true
}

// run takes the entries through the stage. untouched are those that no device has seen.
func (d *dispatcher) run(ctx, work, recording context.Context, ready []*entry) (results []*result, untouched []repository.Ref, err error) {
	tries, live := make([]*stage.Try, len(ready)), make([]*stage.Try, 0, len(ready))
	for i, e := range ready {
		if expiry := d.expiry(&e.parcel.stored); !expiry.IsZero() && !expiry.After(time.Now()) {
			tries[i] = d.expired(e.parcel)
		} else {
			tries[i] = e.parcel.begin(d.Stage)
			tries[i].Unlabelled = e.Rule == repository.Unlabelled
			live = append(live, tries[i])
		}
	}
	switch {
	case len(live) == 0:
	case ready[0].task != nil:
		if err := d.runTask(work, recording, ready[0], live[0]); err != nil {
			return nil, nil, err
		}
	case d.Settings.Mode == config.Batched:
		fitted := d.Stage.RunBatch(work, live, ready[0].parcel.strict, func() bool { return ctx.Err() != nil })
		d.fitBatches(fitted, len(live))
	default:
		d.Stage.Run(work, live[0])
	}
	for i, e := range ready {
		t := tries[i]
		if t.Halted && len(t.Steps) == 0 && !t.AtQueue {
			untouched = append(untouched, e.Ref)
			continue
		}
		r := &result{Settlement: repository.Settlement{Ref: e.Ref}, parcel: e.parcel, try: t}
		if e.task != nil {
			e.task.attach(r)
		}
		if t.AtQueue {
			if err := d.relabel(recording, r); err != nil {
				return nil, nil, err
			}
		}
		r.Progress = d.progress(e.parcel, t)
		if r.next, err = d.handover(recording, t, e.ID, e.parcel.rule); err != nil {
			return nil, nil, err
		}
		results = append(results, r)
	}
	return results, untouched, nil
}

// fitBatches sizes the next batches, after so many messages of the last one have fitted in memory. That spares reading bodies in vain.
func (d *dispatcher) fitBatches(fitted, of int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if fitted < of {
		d.batchCount = fitted
	} else {
		d.batchCount = min(2*d.batchCount, d.Settings.Batch.MaxCount)
	}
}

// acquire waits for messages to run, and returns nil when the queue stops.
// With a gap above 0 the lane has the pacer's claim.
func (d *dispatcher) acquire(tracker *activity.Tracker) (taken []*entry, gap time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ; !d.stopping; d.idle.Wait() {
		if !d.open() {
			continue
		}
		now := time.Now()
		r := d.timetable.at(now)
		if d.wakeAt(r.until); r.disabled {
			continue
		}
		taken = d.take(now, r.gap)
		if d.wakeAt(d.window.nextAlarm()); taken != nil {
			if d.moved, d.sinceRead = true, d.sinceRead+len(taken); 2*d.sinceRead >= d.window.readCount {
				d.sinceRead = 0
				wake.Nudge(d.appetite)
			}
			// A read ahead may still write to the entries, so they are read under the lock.
			tracker.Set(activity.State{Message: strconv.FormatInt(taken[0].ID, 10), Since: now})
			d.rouse()
			return taken, r.gap
		}
		if d.wantsFeeder() {
			wake.Nudge(d.stir)
		}
	}
	return nil, 0
}

// take returns what the mode and the throttle let a lane run now.
func (d *dispatcher) take(now time.Time, gap time.Duration) []*entry {
	w, batch := d.window, d.Settings.Batch
	if w.wake(now); len(w.ready) == 0 {
		d.lingering = time.Time{}
		return nil
	}
	switch {
	case gap > 0:
		// The gap is between messages, so in batch mode too they go one at a time.
		claimed, again := d.pacer.claim(now, gap)
		if d.wakeAt(again); !claimed {
			return nil
		}
		taken := w.take(now, 1, 0)
		if taken == nil {
			d.pacer.unclaim()
		}
		return taken
	case d.Settings.Mode != config.Batched:
		return w.take(now, 1, 0)
	case batch.Linger > 0 && !w.fills(d.batchCount, int64(batch.MaxBytes)):
		d.lingering = earlier(d.lingering, now)
		if end := d.lingering.Add(batch.Linger); now.Before(end) {
			d.wakeAt(end)
			return nil
		}
	}
	d.lingering = time.Time{}
	return w.take(now, d.batchCount, int64(batch.MaxBytes))
}

// wakeAt has a lane woken at the given time, unless that is zero.
func (d *dispatcher) wakeAt(at time.Time) {
	if !at.IsZero() && (d.alarmAt.IsZero() || at.Before(d.alarmAt)) {
		d.alarmAt = at
		d.alarm.Reset(time.Until(at))
	}
}

// finish tells the window what became of the taken entries. It returns a round of probes if one of them calls for it.
func (d *dispatcher) finish(taken []*entry, back []repository.Ref, results []*result) (probes *round) {
	var held []string
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range results {
		switch {
		case s.State == repository.Queued:
			next := s.Ref
			next.Turn, next.Extra, next.DueAt = next.Turn+1, s.Weight(), s.DueAt
			back = append(back, next)
			if s.Relabels && s.Ref.Key != "" {
				held = append(held, s.Ref.Key) // its new key may be paused or held
			}
		case s.State == repository.Delayed:
			d.returnBy(s.DueAt)
		case s.Holds:
			d.holdsMade++
			if !d.window.strict {
				held = append(held, s.Ref.Key)
			}
		}
	}
	if len(back) > 0 || d.window.retryGap > 0 {
		d.window.retryGap, _ = d.Stage.RetryGap()
	}
	d.window.finish(taken, back, held)
	if len(back) > 0 && taken[0].task == nil {
		probes = d.beginRound(results)
	}
	d.rouse()
	return probes
}
