package queue

import "sync"

// maxCommitBytes limits the size of a commit that has several parts. A single part may be larger.
const maxCommitBytes = 32 << 20

// A groupCommit lets concurrent callers share commits. It needs no timer: the requests
// that arrive during one commit go in the next. The caller that has waited longest runs
// each commit, so a single caller never waits for another goroutine.
type groupCommit[T any] struct {
	commit func([]T)

	mu sync.Mutex
	// busy says that a caller is running a commit, or has been told to.
	busy    bool
	waiting []commitWaiter[T]
}

type commitWaiter[T any] struct {
	request T
	size    int
	// leads receives true if the waiter must run the next commit, and false once another has committed its request.
	leads chan bool
}

// do returns once a commit that included the request has ended.
func (g *groupCommit[T]) do(request T, size int) {
	me := commitWaiter[T]{request: request, size: size, leads: make(chan bool, 1)}
	g.mu.Lock()
	g.waiting = append(g.waiting, me)
	if g.busy {
		g.mu.Unlock()
		leads := <-me.leads
		if !leads {
			return
		}
		g.mu.Lock()
	}

	// This caller is now the first in waiting.
	g.busy = true
	requests := []T{request}
	for _, w := range g.waiting[1:] {
		size += w.size
		if size > maxCommitBytes {
			break
		}
		requests = append(requests, w.request)
	}
	included := g.waiting[1:len(requests)]
	g.waiting = append([]commitWaiter[T](nil), g.waiting[len(requests):]...)
	g.mu.Unlock()

	g.commit(requests)

	for _, w := range included {
		w.leads <- false
	}
	g.end()
}

// tryBegin reports whether no commit is running. If so, the caller runs one of its own, and must then call end.
func (g *groupCommit[T]) tryBegin() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	wasIdle := !g.busy
	g.busy = true
	return wasIdle
}

// end lets the caller that has waited longest run the next commit.
func (g *groupCommit[T]) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.busy = len(g.waiting) > 0
	if g.busy {
		g.waiting[0].leads <- true
	}
}

// A commitMode says whether a caller's request may share a commit with those of other callers.
type commitMode int

const (
	sharedCommit commitMode = iota
	separateCommit
)
