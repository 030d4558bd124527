package engine

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// doubtPoll is the time between two looks at the doubtful failures that wait. A failure is stored within it.
const doubtPoll = time.Second

// watchDoubts lets a device log its all-clear once no doubtful failure waits at it any more.
// Until then other messages may pass it, and say nothing about its partner for that one.
func (e *Engine) watchDoubts(ctx context.Context) {
	for backoff.Sleep(ctx, doubtPoll) {
		var doubted []*Queue
		for _, q := range e.loaded().queues {
			if slices.ContainsFunc(q.ownDevices(), func(d *device) bool { return d.health.isDoubted() }) {
				doubted = append(doubted, q)
			}
		}
		storedBefore := time.Now().Add(-doubtPoll)
		failing, err := e.firstFailing(ctx, doubted)
		if err != nil {
			continue // the queues report what the database does to them
		}
		for _, q := range doubted {
			for _, d := range q.ownDevices() {
				if !d.isAmong(failing[q.queue.ID]) {
					d.health.endDoubt(storedBefore)
				}
			}
		}
	}
}

// isAmong reports whether one of the messages waits at the device.
func (d *device) isAmong(messages []repository.Summary) bool {
	return slices.ContainsFunc(messages, func(m repository.Summary) bool { return m.ResumePoint == d.id })
}

// overruled hears that an operator has errored or skipped a message that waited at the device with an ID.
func (c *channel) overruled(id string) {
	for _, d := range c.devices {
		if d.id == id {
			d.health.dropDoubtfulFault()
		}
	}
}
