package activity

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

var errTimedOut = errors.New("the call timed out")

// A Call is the context of one call of a device. It ends as with
// [context.WithTimeout], except that [Wait] moves its deadline.
type Call struct {
	parent  context.Context
	ending  context.Context
	cancel  context.CancelCauseFunc
	tracker *Tracker

	mu       sync.Mutex
	timer    *time.Timer
	deadline time.Time
	// pauses counts the waits under way, and pausedAt is when the first began.
	pauses   int
	pausedAt time.Time
	excused  bool
}

type callKey struct{}

// Begin starts a call of a device for a message. The caller must end it.
func Begin(ctx context.Context, device, message string, timeout time.Duration) *Call {
	c := &Call{parent: ctx, tracker: trackerOf(ctx), deadline: time.Now().Add(timeout)}
	c.ending, c.cancel = context.WithCancelCause(ctx)
	c.timer = time.AfterFunc(timeout, func() { c.cancel(errTimedOut) })
	c.tracker.update(func(s *State) { s.Device, s.Message = device, message })
	return c
}

// End releases the call.
func (c *Call) End() {
	c.timer.Stop()
	c.cancel(nil)
	c.tracker.update(func(s *State) { s.Device = "" })
}

// Deadline implements [context.Context].
func (c *Call) Deadline() (time.Time, bool) {
	own := time.Now().Add(c.remaining())
	if outer, ok := c.parent.Deadline(); ok && outer.Before(own) {
		return outer, true
	}
	return own, true
}

// Done implements [context.Context].
func (c *Call) Done() <-chan struct{} { return c.ending.Done() }

// Err implements [context.Context].
func (c *Call) Err() error {
	err := c.ending.Err()
	if err != nil && errors.Is(context.Cause(c.ending), errTimedOut) {
		return context.DeadlineExceeded
	}
	return err
}

// Value implements [context.Context]. It hides ending, so that derived contexts take their error from [Call.Err].
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.parent.Value(key)
}

// AfterFunc lets a derived context follow the call without a goroutine.
func (c *Call) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.ending, f) }

func callOf(ctx context.Context) *Call {
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

func (c *Call) remaining() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses > 0 {
		return c.deadline.Sub(c.pausedAt)
	}
	return time.Until(c.deadline)
}

func (c *Call) pause() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses++
	if c.pauses == 1 {
		c.pausedAt = time.Now()
		c.timer.Stop()
	}
}

func (c *Call) resume() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses--
	if c.pauses == 0 {
		c.deadline = c.deadline.Add(time.Since(c.pausedAt))
		c.restart()
	}
}

// restart sets the timer to the deadline, or ends the call if that has passed.
func (c *Call) restart() {
	if left := time.Until(c.deadline); left > 0 {
		c.timer.Reset(left)
	} else {
		c.cancel(errTimedOut)
	}
}

// Remaining returns how much time the call that ctx belongs to has left. Outside a call there is no limit.
func Remaining(ctx context.Context) time.Duration {
	if c := callOf(ctx); c != nil {
		return c.remaining()
	}
	return math.MaxInt64
}

// Charge takes the time of work that was done during a [Wait] from the call that ctx belongs to.
func Charge(ctx context.Context, work time.Duration) {
	c := callOf(ctx)
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = c.deadline.Add(-work)
	if c.pauses == 0 {
		c.restart()
	}
}

// Excuse says that the call that ctx belongs to has met a fault of the node, for which its message is not to blame.
func Excuse(ctx context.Context) {
	c := callOf(ctx)
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.excused = true
}

// Excused reports whether [Excuse] was called.
func (c *Call) Excused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.excused
}
