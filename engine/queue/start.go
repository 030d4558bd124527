package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// awaitStart waits for the throttle, for a message that does not start from the window: one in
// synchronous mode, or a probe. It fails if the queue is paused or disabled.
func (q *Queue) awaitStart(ctx context.Context) error {
	for ctx.Err() == nil {
		var paused bool
		err := q.retry(ctx, func() (err error) {
			paused, err = q.isPaused(ctx)
			return err
		})
		if err != nil {
			return err
		}
		now := time.Now()
		current := q.timetable.at(now)
		switch {
		case paused:
			return errors.New("the queue is paused")
		case current.disabled:
			return errors.New("the queue is disabled")
		case current.gap == 0:
			return nil
		}
		reserved, again := q.throttle.reserve(now, current.gap)
		if !reserved {
			backoff.Sleep(ctx, min(time.Until(earlier(again, current.until)), time.Second))
		} else if q.startThrottled(ctx, current.gap) {
			return nil
		}
	}
	return fmt.Errorf("timed out waiting for the throttle: %w", context.Cause(ctx))
}

// startThrottled uses the caller's reservation of the throttle, and reports whether its message may begin.
// If the database fails, it cancels the reservation and waits a moment.
func (q *Queue) startThrottled(ctx context.Context, gap time.Duration) bool {
	err := q.throttle.start(gap, func(until time.Time) error { return messages.ExtendThrottle(ctx, q.DB, q.ID, until) })
	if err != nil && ctx.Err() == nil {
		q.recordDatabaseError(err)
		backoff.Sleep(ctx, repository.RetryWait(3))
	}
	return err == nil
}

// isPaused asks the database only if this node's dispatcher does not know.
func (q *Queue) isPaused(ctx context.Context) (bool, error) {
	if d := q.dispatcher.Load(); d != nil {
		d.mu.Lock()
		known := d.controlIsCurrent()
		paused := d.control.Paused
		d.mu.Unlock()
		if known {
			return paused, nil
		}
	}
	return messages.IsPaused(ctx, q.DB, q.ID)
}
