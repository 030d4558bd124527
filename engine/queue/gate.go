package queue

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
)

// Pull runs the queue's source, until ctx ends. A singleton runs only on the
// queue's owner. So does a synchronous queue's source, which is also stopped
// while the queue is paused or disabled, since nothing can wait there.
func (q *Queue) Pull(ctx context.Context, singleton bool, source func(ctx context.Context)) {
	if q.Settings.Mode != config.Synchronous && !singleton {
		source(ctx)
		return
	}
	for q.await(ctx, true) {
		q.pullOnce(ctx, source)
	}
}

func (q *Queue) pullOnce(ctx context.Context, source func(ctx context.Context)) {
	q.pulling.Lock()
	defer q.pulling.Unlock()
	if open, _, _ := q.openness(); !open {
		return
	}
	open, shut := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { source(open) })
	q.await(ctx, false)
	shut()
	running.Wait()
}

// openness says whether the queue can take messages now, whether stored ones come first, and when its timetable changes.
func (q *Queue) openness() (open, backlog bool, until time.Time) {
	r := q.timetable.at(time.Now())
	if d := q.dispatcher.Load(); d != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		if open = d.holdsRead >= 0 && !d.stopping; q.Settings.Mode == config.Synchronous {
			open = open && !d.control.Paused && !r.disabled
			backlog = !d.caughtUp || len(d.window.entries) > 0
		}
	}
	return open, backlog, r.until
}

// await waits until the queue can take messages, or until it cannot. It reports false if ctx ends first.
func (q *Queue) await(ctx context.Context, wanted bool) bool {
	for ctx.Err() == nil {
		open, backlog, again := q.openness()
		// What was stored under another mode, or requeued, came first and goes first.
		if wanted && open && backlog {
			again = earlier(again, time.Now().Add(50*time.Millisecond))
		} else if open == wanted {
			return true
		}
		select {
		case <-ctx.Done():
		case <-q.changed:
		case <-alarmAt(again):
		}
	}
	return false
}

// alarmAt returns a channel that gives a value at the time, or never if that is zero.
func alarmAt(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}
