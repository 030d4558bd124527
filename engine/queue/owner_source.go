package queue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// An ownerSource starts and stops a source that may run only on the queue's owner.
type ownerSource struct {
	queue *Queue
	// running is held while the source runs.
	running sync.Mutex
	// changed is signalled when the dispatcher or its control state changes.
	changed chan struct{}
	// epoch is that of the lease under which the source last started.
	epoch atomic.Int64
}

// RunSource runs the queue's source until ctx ends. A singleton source runs only while this node owns
// the queue. So does the source of a synchronous queue. That source is also stopped while the
// queue is paused or disabled, because a synchronous queue cannot store messages for later.
func (q *Queue) RunSource(ctx context.Context, singleton bool, source func(ctx context.Context)) {
	if !q.isSynchronous() && !singleton {
		source(ctx)
		return
	}
	s := &q.ownerSource
	for s.await(ctx, true) {
		s.runOnce(ctx, source)
	}
}

// SourceEpoch returns the epoch of the lease under which the source runs or last ran. It is 0 for a source that
// runs on every node.
func (q *Queue) SourceEpoch() int64 { return q.ownerSource.epoch.Load() }

// PausesSource reports whether the queue is synchronous, and is paused or disabled.
func (q *Queue) PausesSource() bool {
	d := q.dispatcher.Load()
	if d == nil || !q.isSynchronous() {
		return false
	}
	period := q.timetable.at(time.Now())
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.control.Paused || period.disabled
}

// runOnce runs the source until it may no longer run, or ctx ends.
func (s *ownerSource) runOnce(ctx context.Context, source func(ctx context.Context)) {
	s.running.Lock()
	defer s.running.Unlock()
	mayRun, _, _ := s.state()
	if !mayRun {
		return
	}
	// The dispatcher cannot end while s.running is held.
	s.epoch.Store(s.queue.dispatcher.Load().lease.Epoch)
	sourceCtx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { source(sourceCtx) })
	s.await(ctx, false)
	stop()
	running.Wait()
}

// state reports whether the source may run now, whether stored messages must run first, and when the timetable next changes.
func (s *ownerSource) state() (mayRun, backlog bool, until time.Time) {
	period := s.queue.timetable.at(time.Now())
	if d := s.queue.dispatcher.Load(); d != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		mayRun = d.controlLoaded && !d.stopping
		if s.queue.isSynchronous() {
			mayRun = mayRun && !d.control.Paused && !period.disabled
			backlog = !d.caughtUp || len(d.window.entries) > 0
		}
	}
	return mayRun, backlog, period.until
}

// await waits until the source may run, if wanted is true, or until it must stop. It reports false if ctx ends first.
func (s *ownerSource) await(ctx context.Context, wanted bool) bool {
	for ctx.Err() == nil {
		mayRun, backlog, again := s.state()
		// Messages that were stored under another mode, or requeued, arrived earlier and so run first.
		if wanted && mayRun && backlog {
			again = earlier(again, time.Now().Add(50*time.Millisecond))
		} else if mayRun == wanted {
			return true
		}
		select {
		case <-ctx.Done():
		case <-s.changed:
		case <-alarmAt(again):
		}
	}
	return false
}
