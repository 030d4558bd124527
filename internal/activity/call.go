package activity

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

var errTimedOut = errors.New("the call timed out")

// A Call is the context of one call of a device. It ends like a context from
// [context.WithTimeout], except that time spent in a [MarkWaiting] does not count.
type Call struct {
	parent  context.Context
	inner   context.Context
	cancel  context.CancelCauseFunc
	tracker *Tracker

	mu       sync.Mutex
	timer    *time.Timer
	deadline time.Time
	// pauses counts the waits in progress, and pausedAt is when the first of them began.
	pauses    int
	pausedAt  time.Time
	nodeFault bool
}

type callKey struct{}

// Begin starts a call of a device for a message. The caller must end it.
func Begin(ctx context.Context, device, message string, timeout time.Duration) *Call {
	c := &Call{parent: ctx, tracker: trackerOf(ctx), deadline: time.Now().Add(timeout)}
	c.inner, c.cancel = context.WithCancelCause(ctx)
	c.timer = time.AfterFunc(timeout, func() { c.cancel(errTimedOut) })
	c.tracker.update(func(s *State) {
		s.Device = device
		s.Message = message
	})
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
func (c *Call) Done() <-chan struct{} { return c.inner.Done() }

// Err implements [context.Context].
func (c *Call) Err() error {
	err := c.inner.Err()
	if err != nil && errors.Is(context.Cause(c.inner), errTimedOut) {
		return context.DeadlineExceeded
	}
	return err
}

// Value implements [context.Context]. It asks the parent and not the inner context. Otherwise
// derived contexts would find the inner one, and take their error from it instead of [Call.Err].
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.parent.Value(key)
}

// AfterFunc lets the context package cancel a derived context without starting a goroutine.
func (c *Call) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.inner, f) }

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
		c.resetTimer()
	}
}

// resetTimer sets the timer to the deadline, or ends the call if that has passed.
func (c *Call) resetTimer() {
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

// Charge subtracts work from the time that the call of ctx has left. It is for work
// that was done for the call during a [MarkWaiting], such as a script in a worker process.
func Charge(ctx context.Context, work time.Duration) {
	c := callOf(ctx)
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = c.deadline.Add(-work)
	if c.pauses == 0 {
		c.resetTimer()
	}
}

// MarkNodeFault records that the call of ctx failed because of the node, and not because of its message.
func MarkNodeFault(ctx context.Context) {
	c := callOf(ctx)
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodeFault = true
}

// HadNodeFault reports whether [MarkNodeFault] was called.
func (c *Call) HadNodeFault() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodeFault
}
