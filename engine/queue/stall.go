package queue

import (
	"slices"
	"sync"
	"time"
)

// A Stall is a message of a synchronous queue that waits in memory, for a
// device or for room in the next queue. Having no row, it is known only to its node.
type Stall struct {
	Attempt        int32
	Device, Reason string
	// DueAt is the time of the next try. It is zero in a wait for room.
	DueAt time.Time
}

type stalls struct {
	mu  sync.Mutex
	all []*Stall
}

// note lists a stall until the returned function is called.
func (s *stalls) note(stall Stall) (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, &stall)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.all = slices.DeleteFunc(s.all, func(other *Stall) bool { return other == &stall })
	}
}

// Stalled returns the oldest stall on this node, if there is one.
func (q *Queue) Stalled() (Stall, bool) {
	q.stalls.mu.Lock()
	defer q.stalls.mu.Unlock()
	if len(q.stalls.all) == 0 {
		return Stall{}, false
	}
	return *q.stalls.all[0], true
}
