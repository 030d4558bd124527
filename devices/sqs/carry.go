package sqs

import (
	"context"
	"slices"
	"sync"
	"time"
)

// carryTime is how long messages wait for the next run of sqs-receive, which may come on another node or never.
const carryTime = 2 * time.Hour

// A carrier keeps what one run of sqs-receive could not store hidden until the
// next. Given back, it would be received again at each run of an outage, and
// reach the redrive limit. It has a goroutine for each hold, until close.
type carrier struct {
	health  *health
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	carried []*carried
}

type carried struct {
	hold *hold
	// claimed is closed when a run takes the hold, and idle once no renewal is under way.
	claimed, idle chan struct{}
}

func newCarrier(health *health) *carrier {
	c := &carrier{health: health}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// close gives back what is carried.
func (c *carrier) close() {
	c.end()
	c.running.Wait()
}

// put keeps a hold of undecided messages.
func (c *carrier) put(h *hold) {
	item := &carried{hold: h, claimed: make(chan struct{}), idle: make(chan struct{})}
	c.mu.Lock()
	c.carried = append(c.carried, item)
	c.mu.Unlock()
	c.running.Go(func() {
		defer close(item.idle)
		h.renew(c.life, c.health, h.messages)
		h.renewDuring(c.life, c.health, func() {
			select {
			case <-item.claimed:
			case <-time.After(min(carryTime, maxHold-time.Since(h.since))):
			case <-c.life.Done():
			}
		})
		if c.remove(func(other *carried) bool { return other == item }) != nil {
			ctx, cancel := context.WithTimeout(context.Background(), overtime)
			defer cancel()
			h.client.hide(ctx, h.returns(nil)) // if this fails, they show when their time-out ends
		}
	})
}

// take returns the oldest hold of a queue that has at most count messages, or nil.
func (c *carrier) take(ctx context.Context, from *client, count int) *hold {
	item := c.remove(func(item *carried) bool {
		return item.hold.client == from && len(item.hold.messages) <= count
	})
	if item == nil {
		return nil
	}
	close(item.claimed)
	<-item.idle
	// They must stay hidden for the whole of this run.
	item.hold.renew(ctx, c.health, item.hold.messages)
	return item.hold
}

// remove takes the first item that matches out of the list, and returns it or nil.
func (c *carrier) remove(matches func(*carried) bool) *carried {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.carried, matches)
	if i < 0 {
		return nil
	}
	item := c.carried[i]
	c.carried = slices.Delete(c.carried, i, i+1)
	return item
}
