package queue

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
)

// claim asks for room in the node's budget for what a lane has taken.
func (d *dispatcher) claim(taken []*entry) *budget.Claim {
	var size int64
	for _, e := range taken {
		size += e.weight
	}
	return d.account.Ask(devices.Size(size))
}

// awaitRoom returns when the claim is granted, and reports whether the entries
// may still start: a pause may have come meanwhile. They wait without their bodies.
func (d *dispatcher) awaitRoom(ctx context.Context, claim *budget.Claim, taken []*entry, gap time.Duration) bool {
	if claim.Granted() {
		return true
	}
	defer activity.Wait(ctx, "memory")()
	d.mu.Lock()
	for _, e := range taken {
		e.parcel, e.loading = nil, nil
	}
	d.mu.Unlock()
	if claim.Wait(ctx) != nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.timetable.at(time.Now())
	return d.open() && !r.disabled && r.gap == gap && !slices.ContainsFunc(taken, func(e *entry) bool { return e.strand.doubted })
}

// borrow lets the window keep waiting bodies of up to want bytes in all, as far as the node can spare them.
func (d *dispatcher) borrow(want int64) {
	if w := d.window; want > w.spareBytes && !d.stopping {
		w.spareBytes += d.Budget.Ahead.Borrow(want - w.spareBytes)
	}
}

// repay gives back what the window has borrowed and does not use.
func (d *dispatcher) repay() {
	if w := d.window; w.spareBytes > w.idleBytes {
		d.Budget.Ahead.Return(w.spareBytes - w.idleBytes)
		w.spareBytes = w.idleBytes
	}
}

// yield drops the waiting bodies of a queue that has started nothing since the last call, if others may need the room.
func (d *dispatcher) yield() {
	if !d.moved && d.window.idleBytes > 0 && d.Budget.Ahead.Scarce() {
		d.window.shed()
	}
	d.moved = false
}

// shed leaves the bodies of all that waits to the database.
func (w *window) shed() {
	for _, e := range w.entries {
		if !e.running {
			w.release(e)
		}
	}
}
