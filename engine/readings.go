package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// readingTimeout is how long [Engine.Readings] waits for the database.
const readingTimeout = 2 * time.Second

// counters are what a device has done since this node started. They go by name, so that they outlast a reload.
type counters struct {
	passed, filtered, cancelled, failed, delayed atomic.Int64

	latency stage.Latency
	// totals are a queue's.
	totals queue.Totals
}

// A counterBook has the counters of every device that this node has run.
type counterBook struct{ byName sync.Map }

func (b *counterBook) of(channel, device string) *counters {
	c, _ := b.byName.LoadOrStore([2]string{channel, device}, new(counters))
	return c.(*counters)
}

// Readings are a node's figures for monitoring. They hold nothing of any message.
type Readings struct {
	DatabaseUp bool
	Pools      []repository.PoolUse
	Queues     []QueueReading
	Devices    []DeviceReading
}

// A QueueReading is a queue's figures.
type QueueReading struct {
	Channel, Name string
	// Owned says that this node dispatches the queue.
	Owned  bool
	Totals *queue.Totals
	// Stored is nil if the database did not answer.
	Stored *repository.Gauge
}

// A DeviceReading is the figures of a device that is not a queue.
type DeviceReading struct {
	Channel, Name string
	Healthy       bool
	Results       map[devices.Outcome]int64
	// Latency is nil for a source.
	Latency *stage.Latency
}

// Readings returns the figures of the channels that are loaded, for the cost of two
// statements. While the database is away it returns those that this node has in memory.
func (e *Engine) Readings(ctx context.Context) Readings {
	ctx, cancel := context.WithTimeout(ctx, readingTimeout)
	defer cancel()
	loaded := e.loaded()
	gauges, err := e.db.Gauges(ctx, slices.Collect(maps.Keys(loaded.queues)))
	var failing map[repository.QueueID][]repository.Summary
	if err == nil {
		failing, err = e.firstFailing(ctx, slices.Collect(maps.Values(loaded.queues)))
	}
	r := Readings{DatabaseUp: err == nil, Pools: e.db.Pools()}
	for _, c := range loaded.channels {
		current := c.queues[0]
		for _, d := range c.devices {
			if d.queue == nil {
				r.Devices = append(r.Devices, d.reading(failing[current.queue.ID]))
				continue
			}
			current = d.queue
			q := QueueReading{Channel: c.Name, Name: d.Name, Owned: d.queue.queue.Dispatched(), Totals: &d.totals}
			if gauge, read := gauges[d.queue.queue.ID]; read && r.DatabaseUp {
				q.Stored = &gauge
			}
			r.Queues = append(r.Queues, q)
		}
	}
	return r
}

// reading takes what [Engine.firstFailing] has found in the device's queue.
func (d *device) reading(failing []repository.Summary) DeviceReading {
	r := DeviceReading{
		Channel: d.channel.Name, Name: d.Name, Healthy: d.health.fault.Load() == nil && !d.isAmong(failing),
		Results: map[devices.Outcome]int64{devices.Passed: d.passed.Load(), devices.Failed: d.failed.Load()},
	}
	if d.Kind.Role != devices.RoleSource {
		r.Results[devices.Filtered], r.Results[devices.Cancelled], r.Results[devices.Delayed] = d.filtered.Load(), d.cancelled.Load(), d.delayed.Load()
		r.Latency = &d.latency
	}
	return r
}
