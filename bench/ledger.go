package main

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A ledger is the destination of every system. It does nothing with a message
// but tick it off. Messages are numbered from 0, in the order of storing.
type ledger struct {
	// keys is how many orders must be kept: the nth message has the key n%keys. 0 asks for none.
	keys int
	// filtered, if set, picks the messages that must not be delivered.
	filtered func(n int) bool

	mu        sync.Mutex
	seen      []bool
	last      []int
	delivered int
	lastAt    time.Time
	fault     error
	awaited   int
	reached   chan struct{}
}

func newLedger(keys int) *ledger { return &ledger{keys: keys, last: make([]int, keys)} }

// expect returns the first of n new numbers.
func (l *ledger) expect(n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range n {
		dropped := l.filtered != nil && l.filtered(len(l.seen))
		if l.seen = append(l.seen, dropped); dropped {
			l.delivered++
		}
	}
	return len(l.seen) - n
}

func (l *ledger) deliver(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case n < 0 || n >= len(l.seen):
		l.fault = fmt.Errorf("the message %d was delivered, and never sent", n)
	case l.seen[n]:
		l.fault = fmt.Errorf("the message %d was delivered twice, or despite the filter", n)
	case l.keys > 0 && l.last[n%l.keys] > n:
		l.fault = fmt.Errorf("the message %d was delivered after %d", n, l.last[n%l.keys])
	default:
		if l.seen[n], l.delivered = true, l.delivered+1; l.keys > 0 {
			l.last[n%l.keys] = n
		}
	}
	if l.delivered == len(l.seen) {
		l.lastAt = time.Now()
	}
	if l.reached != nil && (l.delivered >= l.awaited || l.fault != nil) {
		close(l.reached)
		l.reached = nil
	}
}

// await returns when every expected message has been delivered once, and says when the last was.
func (l *ledger) await(ctx context.Context) (time.Time, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delivered < len(l.seen) && l.fault == nil {
		reached := make(chan struct{})
		l.awaited, l.reached = len(l.seen), reached
		l.mu.Unlock()
		select {
		case <-reached:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	if l.fault == nil && l.delivered < len(l.seen) {
		return time.Time{}, fmt.Errorf("only %d of %d messages were delivered: %w", l.delivered, len(l.seen), ctx.Err())
	}
	return l.lastAt, l.fault
}
