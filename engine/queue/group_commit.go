package queue

import (
	"sync"
	"sync/atomic"
	"time"
)

// maxCommitBytes limits the size of a commit that has several parts. A single part may be larger.
const maxCommitBytes = 32 << 20

// A groupCommit lets concurrent callers share commits: the requests that arrive during one commit go in the next.
// The caller that has waited longest runs each commit, so a single caller never waits for a timer or another goroutine.
type groupCommit[T any] struct {
	commit func([]T)
	// overlapAfter, unless it is nil, returns how long after the start of one commit the next may start beside it.
	// With 0, the next waits until no commit is running.
	overlapAfter func() time.Duration

	mu sync.Mutex
	// running counts the callers that run a commit, or have been told to.
	running int
	// waking counts the commits that have ended, while some of their callers have not woken yet.
	waking int
	// appointed says that the first in waiting has been told to run a commit, and has not begun it yet.
	appointed bool
	waiting   []commitWaiter[T]
	// startedAt is when the latest commit began. timerSet says that a timer will call appoint.
	startedAt time.Time
	timerSet  bool
}

type commitWaiter[T any] struct {
	request T
	size    int
	// done receives nil if the waiter must run the next commit. Once another has committed its request, it
	// receives the count of that commit's callers that have not woken yet.
	done chan *atomic.Int32
}

// do returns once a commit that included the request has ended.
func (g *groupCommit[T]) do(request T, size int) {
	me := commitWaiter[T]{request: request, size: size, done: make(chan *atomic.Int32, 1)}
	g.mu.Lock()
	g.waiting = append(g.waiting, me)
	g.appoint()
	g.mu.Unlock()
	sleeping := <-me.done
	if sleeping == nil {
		sleeping = g.lead()
	}
	// The next commit starts when the last caller has woken. So it includes the next requests of the quick ones.
	if sleeping.Add(-1) == 0 {
		g.endWaking()
	}
}

// lead runs one commit, wakes its other callers, and returns the count of all its callers.
func (g *groupCommit[T]) lead() *atomic.Int32 {
	included := g.takeWaiting()
	requests := make([]T, len(included))
	for i, w := range included {
		requests[i] = w.request
	}
	g.commit(requests)

	g.mu.Lock()
	g.waking++
	g.mu.Unlock()
	sleeping := new(atomic.Int32)
	sleeping.Store(int32(len(included)))
	for _, w := range included[1:] {
		w.done <- sleeping
	}
	return sleeping
}

// takeWaiting removes the waiters for one commit. The first of them is the caller.
func (g *groupCommit[T]) takeWaiting() []commitWaiter[T] {
	g.mu.Lock()
	defer g.mu.Unlock()
	n := 1
	size := g.waiting[0].size
	for n < len(g.waiting) && size+g.waiting[n].size <= maxCommitBytes {
		size += g.waiting[n].size
		n++
	}
	included := g.waiting[:n]
	g.waiting = append([]commitWaiter[T](nil), g.waiting[n:]...)
	g.appointed = false
	g.startedAt = time.Now()
	g.appoint()
	return included
}

// appoint tells the caller that has waited longest to run a commit, if one may start. The caller must have the lock.
func (g *groupCommit[T]) appoint() {
	if g.appointed || g.waking > 0 || len(g.waiting) == 0 {
		return
	}
	if g.running > 0 {
		if g.overlapAfter == nil {
			return
		}
		gap := g.overlapAfter()
		if gap == 0 {
			return
		}
		wait := gap - time.Since(g.startedAt)
		if wait > 0 {
			g.appointAfter(wait)
			return
		}
	}
	g.running++
	g.appointed = true
	g.waiting[0].done <- nil
}

// appointAfter sets the timer, unless it is set already. The caller must have the lock.
func (g *groupCommit[T]) appointAfter(wait time.Duration) {
	if g.timerSet {
		return
	}
	g.timerSet = true
	time.AfterFunc(wait, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.timerSet = false
		g.appoint()
	})
}

// tryBegin reports whether no commit is running. If so, the caller runs one of its own, and must then call end.
func (g *groupCommit[T]) tryBegin() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running > 0 {
		return false
	}
	g.running++
	return true
}

// endWaking follows a shared commit. The next one takes its place without a gap, unless commits may no longer overlap.
func (g *groupCommit[T]) endWaking() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waking--
	g.running--
	if len(g.waiting) > 0 {
		g.startedAt = time.Time{}
	}
	g.appoint()
}

// end follows a commit of the caller's own.
func (g *groupCommit[T]) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	g.appoint()
}

// A commitMode says whether a caller's request may share a commit with those of other callers.
type commitMode int

const (
	sharedCommit commitMode = iota
	separateCommit
)
