package main

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A checker is the destination of every system. It only checks that each message arrives once, and in order.
// Messages are numbered from 0, in the order in which they are stored.
type checker struct {
	// keys is the number of ordering keys: message n has the key n%keys. With 0, order is not checked.
	keys int
	// filtered, if set, selects the messages that must not be delivered.
	filtered func(n int) bool

	mu        sync.Mutex
	seen      []bool
	last      []int
	delivered int
	lastAt    time.Time
	failure   error
	awaited   int
	reached   chan struct{}
}

func newChecker(keys int) *checker { return &checker{keys: keys, last: make([]int, keys)} }

// expect registers n more messages, and returns the number of the first.
func (c *checker) expect(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for range n {
		dropped := c.filtered != nil && c.filtered(len(c.seen))
		c.seen = append(c.seen, dropped)
		if dropped {
			c.delivered++
		}
	}
	return len(c.seen) - n
}

func (c *checker) deliver(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case n < 0 || n >= len(c.seen):
		c.failure = fmt.Errorf("the message %d was delivered, and never sent", n)
	case c.seen[n]:
		c.failure = fmt.Errorf("the message %d was delivered twice, or despite the filter", n)
	case c.keys > 0 && c.last[n%c.keys] > n:
		c.failure = fmt.Errorf("the message %d was delivered after %d", n, c.last[n%c.keys])
	default:
		c.seen[n] = true
		c.delivered++
		if c.keys > 0 {
			c.last[n%c.keys] = n
		}
	}
	if c.delivered == len(c.seen) {
		c.lastAt = time.Now()
	}
	if c.reached != nil && (c.delivered >= c.awaited || c.failure != nil) {
		close(c.reached)
		c.reached = nil
	}
}

// await returns when every expected message has been delivered once, with the time of the last delivery.
func (c *checker) await(ctx context.Context) (time.Time, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.delivered < len(c.seen) && c.failure == nil {
		reached := make(chan struct{})
		c.awaited = len(c.seen)
		c.reached = reached
		c.mu.Unlock()
		select {
		case <-reached:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if c.failure == nil && c.delivered < len(c.seen) {
		return time.Time{}, fmt.Errorf("only %d of %d messages were delivered: %w", c.delivered, len(c.seen), ctx.Err())
	}
	return c.lastAt, c.failure
}
