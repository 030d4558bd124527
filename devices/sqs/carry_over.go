package sqs

import (
	"context"
	"slices"
	"sync"
	"time"
)

// carryOverTime is how long messages wait for the next run of sqs-receive. That
// run may happen on another node, or never.
const carryOverTime = 2 * time.Hour

// A carryOver keeps the messages that one run of sqs-receive could not store
// hidden until the next run. If they were released, every run during an outage
// would receive them again, and they would reach the redrive limit. It has one
// goroutine for each batch, which ends at close or earlier.
type carryOver struct {
	health  *health
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	carried []*carriedBatch
}

type carriedBatch struct {
	batch *receivedBatch
	// claimed is closed when a run takes the batch. idle is closed once no
	// renewal is running.
	claimed, idle chan struct{}
}

func newCarryOver(health *health) *carryOver {
	c := &carryOver{health: health}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// close releases all carried messages to SQS.
func (c *carryOver) close() {
	c.cancel()
	c.running.Wait()
}

// put takes over a batch of undecided messages.
func (c *carryOver) put(b *receivedBatch) {
	item := &carriedBatch{batch: b, claimed: make(chan struct{}), idle: make(chan struct{})}
	c.mu.Lock()
	c.carried = append(c.carried, item)
	c.mu.Unlock()
	c.running.Go(func() {
		defer close(item.idle)
		b.renew(c.ctx, c.health, b.messages)
		b.renewDuring(c.ctx, c.health, func() {
			select {
			case <-item.claimed:
			case <-time.After(min(carryOverTime, maxHiddenTime-time.Since(b.receivedAt))):
			case <-c.ctx.Done():
			}
		})
		unclaimed := c.remove(func(other *carriedBatch) bool { return other == item })
		if unclaimed != nil {
			ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
			defer cancel()
			b.client.changeVisibility(ctx, b.releaseChanges(nil)) // if this fails, they become visible when their time-out ends
		}
	})
}

// take removes and returns the queue's oldest batch that has at most count
// messages. It returns nil if there is none.
func (c *carryOver) take(ctx context.Context, from *client, count int) *receivedBatch {
	item := c.remove(func(item *carriedBatch) bool {
		return item.batch.client == from && len(item.batch.messages) <= count
	})
	if item == nil {
		return nil
	}
	close(item.claimed)
	<-item.idle
	// The messages must stay hidden for the whole of this run.
	item.batch.renew(ctx, c.health, item.batch.messages)
	return item.batch
}

// remove removes and returns the first batch that matches, or nil.
func (c *carryOver) remove(matches func(*carriedBatch) bool) *carriedBatch {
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
