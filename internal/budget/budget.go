// Package budget bounds the bodies that a node has in memory.
//
// The budget has three parts that never borrow from each other, so that intake
// cannot take what the lanes need in order to drain.
package budget

import (
	"sync/atomic"

	"github.com/sluice-engine/sluice/devices"
)

// A Budget is one node's memory for messages in flight.
type Budget struct {
	// Intake is for bodies that are being received, and Lanes for those that are being processed.
	Intake, Lanes *Pool
	// Ahead is for bodies that are kept only to spare a read.
	Ahead *Spare
}

// New divides a limit among the parts.
func New(limit devices.Size) *Budget {
	part := limit / 8 * 3
	return &Budget{Intake: &Pool{limit: part}, Lanes: &Pool{limit: part}, Ahead: &Spare{limit: int64(limit - 2*part)}}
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
	return []Use{
		b.Intake.use("intake"), b.Lanes.use("lanes"),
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
