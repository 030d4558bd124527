package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
)

var errReplaced = errors.New("a reload has replaced or removed the channel")

// An intakeLock lets a reload make a channel's source wait, so that no message
// arrives between the reload's check and its switch. The zero value is unlocked.
type intakeLock struct {
	mu sync.Mutex
	// storing counts the emits that are under way.
	storing int
	// unlocked is nil unless the lock is held, and is closed at the end of that.
	unlocked chan struct{}
	// replaced says that the channel stores no more. next takes its messages, unless it is nil.
	replaced bool
	next     *channel
}

func (l *intakeLock) lock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unlocked == nil {
		l.unlocked = make(chan struct{})
	}
}

// unlock does nothing if the lock is not held.
func (l *intakeLock) unlock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unlocked != nil {
		close(l.unlocked)
		l.unlocked = nil
	}
}

// redirect sends the waiting emits, and all later ones, to the next version.
func (l *intakeLock) redirect(next *channel) {
	l.mu.Lock()
	l.replaced, l.next = true, next
	l.mu.Unlock()
	l.unlock()
}

func (l *intakeLock) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.storing == 0
}

// enter waits while the lock is held. It returns the next version, or an error, or else the caller must leave.
func (l *intakeLock) enter(ctx context.Context) (next *channel, err error) {
	l.mu.Lock()
	for l.unlocked != nil {
		unlocked := l.unlocked
		l.mu.Unlock()
		select {
		case <-unlocked:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	switch {
	case !l.replaced:
		l.storing++
	case l.next == nil:
		return nil, errReplaced
	}
	return l.next, nil
}

func (l *intakeLock) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.storing--
}

// emit gives the messages of the channel's source to its first queue.
func (c *channel) emit(ctx, work context.Context, from queue.Sender, messages []*devices.Message) []devices.Verdict {
	next, err := c.intake.enter(ctx)
	if err != nil {
		return refuseAll(messages, err)
	}
	if next == nil {
		defer c.intake.leave()
		return c.queues[0].queue.Emit(ctx, work, from, messages)
	}
	if !next.shift.enter() {
		return refuseAll(messages, errReplaced)
	}
	defer next.shift.leave()
	return next.emit(ctx, next.shift.work, from, messages)
}
