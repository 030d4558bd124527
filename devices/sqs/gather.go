package sqs

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// gatherCount is how many receives may go in one commit, and gatherBytes how large each may be.
	gatherCount = 6
	gatherBytes = 64 << 10
	// quickTake is how soon the last receive must have been stored, for the next to be fetched meanwhile.
	quickTake = 100 * time.Millisecond
)

// A gatherer lets a lone receiver go on receiving while the channel commits.
// Whatever gathers during one commit goes in the next, in the order received.
type gatherer struct {
	*receiver
	inbox   chan gathered
	untaken sync.WaitGroup
}

// gathered is one receive, which is kept hidden until claim is called.
type gathered struct {
	messages   []types.Message
	visibility time.Duration
	claim      func()
}

// suits reports whether the queue is busy and the channel is keeping up. Several
// receivers share commits anyway, and a FIFO queue gives no more of a group until its delete.
func (g *gatherer) suits(messages []types.Message) bool {
	size := 0
	for _, m := range messages {
		size += len(aws.ToString(m.Body))
	}
	return g.quick.Load() && g.config.Concurrency == 1 && !g.client.fifo && len(messages) == maxBatch && size <= gatherBytes
}

// hand has a receive taken, after those before it.
func (g *gatherer) hand(ctx context.Context, messages []types.Message) {
	if !g.suits(messages) {
		newHold(g.client, messages, g.visibility).renewDuring(devices.Grace(ctx), g.health, g.untaken.Wait)
		g.take(ctx, messages, g.visibility)
		return
	}
	h, claimed := newHold(g.client, messages, g.visibility), make(chan struct{})
	var keeping sync.WaitGroup
	keeping.Go(func() { h.renewDuring(devices.Grace(ctx), g.health, func() { <-claimed }) })
	g.untaken.Add(1)
	g.inbox <- gathered{messages, g.visibility, func() { close(claimed); keeping.Wait() }}
}

// takeAll returns when the inbox is closed and empty.
func (g *gatherer) takeAll(ctx context.Context) {
	for first := range g.inbox {
		first.claim()
		messages, more := first.messages, len(g.inbox)
		for range more {
			next := <-g.inbox
			next.claim()
			messages = append(messages, next.messages...)
		}
		g.take(ctx, newestCopies(messages), first.visibility)
		g.untaken.Add(-1 - more)
	}
}
