package queue

import (
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
)

// requestMemory asks the node's budget for the memory that the taken entries need.
func (l *lane) requestMemory(taken []*entry) *budget.Reservation {
	var size int64
	for _, e := range taken {
		size += e.countedBytes
	}
	return l.account.Request(devices.Size(size))
}

// awaitMemory waits until the reservation is granted, and reports whether the entries may still start.
// They may not if, for example, the queue was paused meanwhile. It frees their bodies while it waits.
func (l *lane) awaitMemory(reservation *budget.Reservation, taken []*entry, throttleGap time.Duration) bool {
	if reservation.Granted() {
		return true
	}
	endWait := activity.MarkWaiting(l.ctx, "memory")
	defer endWait()
	l.mu.Lock()
	for _, e := range taken {
		e.item = nil
		e.loading = nil
	}
	l.mu.Unlock()
	if reservation.Wait(l.ctx) != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	period := l.queue.timetable.at(time.Now())
	keyMayBeBlocked := slices.ContainsFunc(taken, func(e *entry) bool { return e.keyQueue.rereadWhileRunning })
	return l.mayStart() && !period.disabled && period.gap == throttleGap && !keyMayBeBlocked
}

// reserveCache tries to have want bytes reserved for the bodies of waiting entries. It may get fewer.
func (d *dispatcher) reserveCache(want int64) {
	if w := d.window; want > w.reservedBytes && !d.stopping {
		w.reservedBytes += d.Budget.Cache.TryReserve(want - w.reservedBytes)
	}
}

// releaseUnusedCache returns the reserved memory that no body uses to the node's budget.
func (d *dispatcher) releaseUnusedCache() {
	if w := d.window; w.reservedBytes > w.waitingBytes {
		d.Budget.Cache.Release(w.reservedBytes - w.waitingBytes)
		w.reservedBytes = w.waitingBytes
	}
}

// dropCacheIfIdle frees the bodies of the waiting entries, if no message has
// started since the last call and other queues may need the memory.
func (d *dispatcher) dropCacheIfIdle() {
	if !d.startedSincePoll && d.window.waitingBytes > 0 && d.Budget.Cache.OverHalfUsed() {
		d.window.dropWaitingBodies()
	}
	d.startedSincePoll = false
}
