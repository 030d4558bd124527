// Package budget bounds the memory that a node gives to messages.
//
// The budget's parts never borrow from each other, so that intake cannot take
// what the lanes need in order to drain.
package budget

import (
	"sync/atomic"

	"github.com/sluice-engine/sluice/devices"
)

// A Budget is one node's memory for messages in flight.
type Budget struct {
	// Intake is for bodies that are being received, and Lanes for those that are being processed.
	Intake, Lanes *Pool
	// These are for what devices make of those bodies: ahead of a queue, in a synchronous stage,
	// and in a lane. Each may wait for the later ones, and so they share nothing.
	IntakeProducts, SynchronousProducts, LaneProducts *Products
	// Ahead is for bodies that are kept only to spare a read.
	Ahead *Spare
}

// New divides a limit among the parts.
func New(limit devices.Size) *Budget {
	eighth := limit / 8
	return &Budget{
		Intake: &Pool{limit: 3 * eighth}, IntakeProducts: &Products{limit: eighth / 2}, SynchronousProducts: &Products{limit: eighth / 2},
		Lanes: &Pool{limit: 2 * eighth}, LaneProducts: &Products{limit: eighth},
		Ahead: &Spare{limit: int64(eighth)},
	}
}

// ceiling is the use of a part above which a second large claim may not pass its limit.
func ceiling(limit devices.Size) devices.Size { return max(2*limit, 128*devices.MB) }

// LanesWait reports whether any lane is waiting for memory.
func (b *Budget) LanesWait() bool {
	return b.Lanes.use("").Waiting > 0 || b.LaneProducts.use().Waiting > 0
}

// A Use is the state of one part.
type Use struct {
	Part        string
	Used, Limit devices.Size
	// Waiting is how many wait for room.
	Waiting int
}

// Uses returns the state of each part.
func (b *Budget) Uses() []Use {
	products := Use{Part: "products"}
	for _, p := range []*Products{b.IntakeProducts, b.SynchronousProducts, b.LaneProducts} {
		use := p.use()
		products.Used += use.Used
		products.Limit += use.Limit
		products.Waiting += use.Waiting
	}
	return []Use{
		b.Intake.use("intake"), b.Lanes.use("lanes"),
		products,
		{Part: "ahead", Used: devices.Size(b.Ahead.used.Load()), Limit: devices.Size(b.Ahead.limit)},
	}
}

// Spare is memory that nobody waits for: whoever finds none does without.
type Spare struct {
	limit int64
	used  atomic.Int64
}

// Borrow takes as much of want as there is, and returns how much that was.
func (s *Spare) Borrow(want int64) int64 {
	for {
		used := s.used.Load()
		got := min(want, s.limit-used)
		if got <= 0 {
			return 0
		}
		if s.used.CompareAndSwap(used, used+got) {
			return got
		}
	}
}

// Return gives back what was borrowed.
func (s *Spare) Return(bytes int64) { s.used.Add(-bytes) }

// Scarce reports whether more than half is lent.
func (s *Spare) Scarce() bool { return s.used.Load() > s.limit/2 }
