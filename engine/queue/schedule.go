package queue

import (
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/wake"
)

// resizeBatches sets the size of the next batches, from how many messages of the last one
// fitted in memory. That avoids reading bodies that cannot be processed.
func (d *dispatcher) resizeBatches(fitted, total int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if fitted < total {
		d.batchCount = fitted
	} else {
		d.batchCount = min(2*d.batchCount, d.Settings.Batch.MaxCount)
	}
}

// acquire waits for messages to run, and returns nil when the queue stops.
// If throttleGap is above 0, the queue is throttled and the lane has reserved the throttle's next start.
func (d *dispatcher) acquire(tracker *activity.Tracker) (taken []*entry, throttleGap time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for !d.stopping {
		taken, throttleGap = d.tryAcquire(tracker)
		if taken != nil {
			return taken, throttleGap
		}
		d.idle.Wait()
	}
	return nil, 0
}

// tryAcquire is [dispatcher.acquire] without the waiting. It sets the alarm for when to try again.
func (d *dispatcher) tryAcquire(tracker *activity.Tracker) (taken []*entry, throttleGap time.Duration) {
	if !d.mayStart() {
		return nil, 0
	}
	now := time.Now()
	period := d.queue.timetable.at(now)
	d.wakeAt(period.until)
	if period.disabled {
		return nil, 0
	}
	taken = d.take(now, period.gap)
	d.wakeAt(d.window.nextAlarm())
	if taken == nil {
		if d.wantsFeeder() {
			wake.Signal(d.feederWake)
		}
		return nil, 0
	}

	d.startedSincePoll = true
	d.startedSincePrefetch += len(taken)
	if 2*d.startedSincePrefetch >= d.window.readCount {
		d.startedSincePrefetch = 0
		wake.Signal(d.prefetch)
	}
	// The prefetcher may still write to the entries, so read the id here, under the lock.
	tracker.Set(activity.State{Message: strconv.FormatInt(taken[0].ID, 10), Since: now})
	d.wakeWorkers()
	return taken, period.gap
}

// take returns the entries that a lane may run now, given the queue's mode and throttle.
func (d *dispatcher) take(now time.Time, throttleGap time.Duration) []*entry {
	w := d.window
	batch := d.Settings.Batch
	w.wake(now)
	if len(w.ready) == 0 {
		d.lingerSince = time.Time{}
		return nil
	}
	switch {
	case throttleGap > 0:
		// The gap is between messages, so they run one at a time, also in batch mode.
		reserved, again := d.queue.throttle.reserve(now, throttleGap)
		d.wakeAt(again)
		if !reserved {
			return nil
		}
		taken := w.take(now, 1, 0)
		if taken == nil {
			d.queue.throttle.cancelReservation()
		}
		return taken
	case d.Settings.Mode != config.Batched:
		return w.take(now, 1, 0)
	case batch.Linger > 0 && !w.fillsBatch(d.batchCount, int64(batch.MaxBytes)):
		d.lingerSince = earlier(d.lingerSince, now)
		if end := d.lingerSince.Add(batch.Linger); now.Before(end) {
			d.wakeAt(end)
			return nil
		}
	}
	d.lingerSince = time.Time{}
	return w.take(now, d.batchCount, int64(batch.MaxBytes))
}

// wakeAt makes sure that a lane is woken no later than the given time. It ignores zero.
func (d *dispatcher) wakeAt(at time.Time) {
	if !at.IsZero() && (d.alarmAt.IsZero() || at.Before(d.alarmAt)) {
		d.alarmAt = at
		d.alarm.Reset(time.Until(at))
	}
}

// finish updates the window after a lane has settled the attempts of the taken entries. notRun lists those that did not run.
// If a result is a suspect, finish may return a round of probes, which the lane must run.
func (d *dispatcher) finish(taken []*entry, notRun []record.Ref, results []*result) (probes *probeRound) {
	// stillQueued also gets the messages that ran, and must run again.
	stillQueued := notRun
	var rereadKeys []string
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range results {
		switch {
		case r.State == record.Queued:
			next := r.Ref
			next.Version++
			next.ProgressSize = r.ExtraSize()
			next.DueAt = r.DueAt
			stillQueued = append(stillQueued, next)
			if r.Relabels && r.Ref.Key != "" {
				rereadKeys = append(rereadKeys, r.Ref.Key) // its new key may be paused or held
			}
		case r.State == record.Delayed:
			d.noteDelayedDue(r.DueAt)
		case r.HoldsKey:
			d.localRevision++
			if !d.window.strict {
				rereadKeys = append(rereadKeys, r.Ref.Key)
			}
		}
	}
	if len(stillQueued) > 0 || d.window.retryGap > 0 {
		d.window.retryGap, _ = d.Stage.RetryGap()
	}
	d.window.finish(taken, stillQueued, rereadKeys)
	if len(stillQueued) > 0 && taken[0].probeTask == nil {
		probes = d.beginRound(results)
	}
	d.wakeWorkers()
	return probes
}
