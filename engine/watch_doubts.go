package engine

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/search"
)

// doubtPoll is how often the waiting doubtful failures are checked. A new failure is stored within this time.
const doubtPoll = time.Second

// watchDoubts lets a device log its recovery once no message waits at it after a doubtful failure. Other
// messages may pass the device before that, but they do not show that the partner works for the waiting one.
func watchDoubts(ctx context.Context, db *repository.DB, snapshot func() *Snapshot) {
	for backoff.Sleep(ctx, doubtPoll) {
		var doubted []*Queue
		for _, q := range snapshot().Queues {
			if slices.ContainsFunc(q.OwnDevices(), func(d *Device) bool { return d.health.IsDoubted() }) {
				doubted = append(doubted, q)
			}
		}
		storedBefore := time.Now().Add(-doubtPoll)
		failing, err := FirstFailing(ctx, db, doubted)
		if err != nil {
			continue // the queues report an outage of the database
		}
		for _, q := range doubted {
			for _, d := range q.OwnDevices() {
				if !d.hasWaiting(failing[q.ID]) {
					d.health.EndDoubt(storedBefore)
				}
			}
		}
	}
}

// hasWaiting reports whether one of the messages waits at the device.
func (d *Device) hasWaiting(messages []record.Summary) bool {
	return slices.ContainsFunc(messages, func(m record.Summary) bool { return m.ResumePoint == d.id })
}

// noteOverride is called when an operator has errored or skipped a message that waited at the device with the ID.
func (c *Channel) noteOverride(id string) {
	for _, d := range c.OpenDevices {
		if d.id == id {
			d.health.DropDoubtfulFault()
		}
	}
}

// FirstFailing returns, for each device of the queues, the first message that waits for its partner.
func FirstFailing(ctx context.Context, db *repository.DB, queues []*Queue) (map[record.QueueID][]record.Summary, error) {
	var addresses []search.DeviceAddress
	for _, q := range queues {
		for _, d := range q.Stage.Devices {
			addresses = append(addresses, search.DeviceAddress{Queue: q.ID, Device: d.ID})
		}
	}
	messages, err := search.FirstFailing(ctx, db, addresses)
	byQueue := map[record.QueueID][]record.Summary{}
	for _, m := range messages {
		if m.WaitsForPartner() {
			byQueue[m.QueueID] = append(byQueue[m.QueueID], m)
		}
	}
	return byQueue, err
}

// doubtfulMessagesWaitInQueue reports whether a message that fails doubtfully at the device waits in a queue.
func (d *Device) doubtfulMessagesWaitInQueue() bool {
	var before *config.Queue
	for _, device := range d.Channel.OpenDevices {
		if device == d {
			break
		}
		if device.Queue != nil {
			before = device.Queue
		}
	}
	return before != nil && before.Mode != config.Synchronous
}
