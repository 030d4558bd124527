// Package activity tracks what a lane is doing, and enforces the time-out of its calls of devices.
//
// A call's time-out measures only the call's own work. The clock is paused while
// the call waits for a resource that the whole node shares, such as memory.
package activity

import (
	"context"
	"sync"
	"time"
)

// A State is what a lane is doing.
type State struct {
	// Message is the id of the message, or of the first of a batch. It is empty if the message has no id.
	Message string
	// Device is the one that is being called, if any.
	Device string
	// WaitingFor names what the lane waits for, if anything, as in "memory".
	WaitingFor string
	// Since is when the lane took its message or batch. It is zero for a lane without work.
	Since time.Time
}

// A Tracker stores one lane's [State]. It is safe for concurrent use, and a nil Tracker does nothing.
type Tracker struct {
	mu    sync.Mutex
	state State
}

type trackerKey struct{}

// With returns a context whose calls and waits are recorded in t.
func With(ctx context.Context, t *Tracker) context.Context {
	return context.WithValue(ctx, trackerKey{}, t)
}

func trackerOf(ctx context.Context) *Tracker {
	t, _ := ctx.Value(trackerKey{}).(*Tracker)
	return t
}

// Set replaces the state.
func (t *Tracker) Set(s State) { t.update(func(state *State) { *state = s }) }

// State returns the state.
func (t *Tracker) State() (s State) {
	t.update(func(state *State) { s = *state })
	return s
}

func (t *Tracker) update(change func(*State)) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.state)
}

// MarkWaiting records that the caller waits for a shared resource, named by what, and pauses
// the time-out of the call that ctx belongs to. Both last until done is called.
func MarkWaiting(ctx context.Context, what string) (done func()) {
	t := trackerOf(ctx)
	c := callOf(ctx)
	t.update(func(s *State) { s.WaitingFor = what })
	c.pause()
	return func() {
		c.resume()
		t.update(func(s *State) { s.WaitingFor = "" })
	}
}
