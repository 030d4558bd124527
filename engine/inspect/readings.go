package inspect

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// readingTimeout is how long [Inspector.Readings] waits for the database.
const readingTimeout = 2 * time.Second

// Readings are a node's figures for monitoring. They contain no part of any message.
type Readings struct {
	DatabaseUp bool
	Pools      []telemetry.PoolUse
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
	Stored *monitor.Gauge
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
// statements. During an outage of the database it returns only those that this node has in memory.
func (in *Inspector) Readings(ctx context.Context) Readings {
	ctx, cancel := context.WithTimeout(ctx, readingTimeout)
	defer cancel()
	loaded := in.snapshot()
	gauges, err := monitor.Gauges(ctx, in.db, slices.Collect(maps.Keys(loaded.Queues)))
	var failing map[record.QueueID][]record.Summary
	if err == nil {
		failing, err = engine.FirstFailing(ctx, in.db, slices.Collect(maps.Values(loaded.Queues)))
	}
	r := Readings{DatabaseUp: err == nil, Pools: in.db.Pools()}
	for _, c := range loaded.Channels {
		current := c.Queues[0]
		for _, d := range c.OpenDevices {
			if d.LoadedQueue == nil {
				r.Devices = append(r.Devices, deviceReading(d, failing[current.ID]))
				continue
			}
			current = d.LoadedQueue
			q := QueueReading{Channel: c.Name, Name: d.Name, Owned: d.LoadedQueue.Dispatched(), Totals: &d.Totals}
			if gauge, read := gauges[d.LoadedQueue.ID]; read && r.DatabaseUp {
				q.Stored = &gauge
			}
			r.Queues = append(r.Queues, q)
		}
	}
	return r
}

// deviceReading returns a device's figures. failing is what [engine.FirstFailing] has found in its queue.
func deviceReading(d *engine.Device, failing []record.Summary) DeviceReading {
	r := DeviceReading{
		Channel: d.Channel.Name, Name: d.Name, Healthy: d.Fault() == nil && !d.HasWaiting(failing),
		Results: map[devices.Outcome]int64{devices.Passed: d.Passed.Load(), devices.Failed: d.Failed.Load()},
	}
	if d.Kind.Role != devices.RoleSource {
		r.Results[devices.Filtered] = d.Filtered.Load()
		r.Results[devices.Cancelled] = d.Cancelled.Load()
		r.Results[devices.Delayed] = d.Delayed.Load()
		r.Latency = &d.Latency
	}
	return r
}
