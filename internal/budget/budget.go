package budget

import (
	"sync/atomic"

	"github.com/sluice-engine/sluice/devices"
)

// A Budget is one node's memory for messages in flight.
type Budget struct {
	// Intake is for bodies that are being received.
	Intake *Pool
	// Lanes is for bodies that are being processed.
	Lanes *Pool
	// These three are for the data that devices produce: before the first queue, in a synchronous
	// stage, and in a lane. Work in one may wait for work in a later one, so they share no memory.
	IntakeOutput      *OutputPool
	SynchronousOutput *OutputPool
	LaneOutput        *OutputPool
	// Cache is for bodies that are cached only to avoid a read from the database.
	Cache *CachePool
}

// New divides a limit among the parts.
func New(limit devices.Size) *Budget {
	eighth := limit / 8
	return &Budget{
		Intake:            &Pool{limit: 3 * eighth},
		IntakeOutput:      &OutputPool{limit: eighth / 2},
		SynchronousOutput: &OutputPool{limit: eighth / 2},
		Lanes:             &Pool{limit: 2 * eighth},
		LaneOutput:        &OutputPool{limit: eighth},
		Cache:             &CachePool{limit: int64(eighth)},
	}
}

// ceiling returns the usage of a part above which no second large reservation may exceed the part's limit.
func ceiling(limit devices.Size) devices.Size { return max(2*limit, 128*devices.MB) }

// LanesAreWaiting reports whether any lane is waiting for memory.
func (b *Budget) LanesAreWaiting() bool {
	return b.Lanes.stats("").Waiting > 0 || b.LaneOutput.stats().Waiting > 0
}

// A Stats is the state of one part.
type Stats struct {
	Part        string
	Used, Limit devices.Size
	// Waiting is the number of reservations that wait for memory.
	Waiting int
}

// Stats returns the state of each part.
func (b *Budget) Stats() []Stats {
	output := Stats{Part: "products"}
	for _, p := range []*OutputPool{b.IntakeOutput, b.SynchronousOutput, b.LaneOutput} {
		use := p.stats()
		output.Used += use.Used
		output.Limit += use.Limit
		output.Waiting += use.Waiting
	}
	return []Stats{
		b.Intake.stats("intake"), b.Lanes.stats("lanes"),
		output,
		{Part: "ahead", Used: devices.Size(b.Cache.used.Load()), Limit: devices.Size(b.Cache.limit)},
	}
}

// CachePool is memory for caches. Nobody waits for it: a caller that gets none works without it.
type CachePool struct {
	limit int64
	used  atomic.Int64
}

// TryReserve reserves up to want bytes, and returns how many it reserved.
func (s *CachePool) TryReserve(want int64) int64 {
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

// Release frees bytes that [CachePool.TryReserve] reserved.
func (s *CachePool) Release(bytes int64) { s.used.Add(-bytes) }

// OverHalfUsed reports whether more than half of the memory is reserved.
func (s *CachePool) OverHalfUsed() bool { return s.used.Load() > s.limit/2 }
