package queue

import "sync"

// sharedBytes caps what callers who share a commit put in it together.
const sharedBytes = 32 << 20

// A sharer lets concurrent callers share commits, with no timer: whatever
// gathers during one commit goes in the next. One of the callers runs each
// commit, so a lone caller pays for no switch of goroutine.
type sharer[T any] struct {
	commit func([]T)

	mu      sync.Mutex
	busy    bool
	waiting []waiter[T]
}

type waiter[T any] struct {
	item T
	size int
	// turn gives true if the waiter is to run the next commit, and false once another has done its work.
	turn chan bool
}

// do returns once a commit that included item has ended.
func (s *sharer[T]) do(item T, size int) {
	me := waiter[T]{item, size, make(chan bool, 1)}
	s.mu.Lock()
	s.waiting = append(s.waiting, me)
	if s.busy {
		s.mu.Unlock()
		if lead := <-me.turn; !lead {
			return
		}
		s.mu.Lock()
	}
	s.busy = true
	items := []T{item}
	for _, w := range s.waiting[1:] {
		if size += w.size; size > sharedBytes {
			break
		}
		items = append(items, w.item)
	}
	served := s.waiting[1:len(items)]
	s.waiting = append([]waiter[T](nil), s.waiting[len(items):]...)
	s.mu.Unlock()

	s.commit(items)

	for _, w := range served {
		w.turn <- false
	}
	s.mu.Lock()
	if s.busy = len(s.waiting) > 0; s.busy {
		s.waiting[0].turn <- true
	}
	s.mu.Unlock()
}
