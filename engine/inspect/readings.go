package inspect

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// readingTimeout is how long [Inspector.Readings] waits for the database.
const readingTimeout = 2 * time.Second

// Readings are a node's figures for monitoring.
type Readings struct {
	DatabaseUp bool
	Pools      []telemetry.PoolUse
	Queues     []QueueReading
	Devices    []DeviceReading
	// Channels is nil if the database did not answer.
	Channels []ChannelStatus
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
	// Results are those on this node since it started.
	Results map[devices.Outcome]int64
	// Latency is nil for a source.
	Latency *stage.Latency
}

// Readings returns the figures of the channels that are loaded. During an outage of the database it returns only those
// that this node has in memory.
func (in *Inspector) Readings(ctx context.Context) Readings {
	ctx, cancel := context.WithTimeout(ctx, readingTimeout)
	defer cancel()
	loaded := in.snapshot()
	gauges, err := monitor.Gauges(ctx, in.db, loaded.QueueIDs())
	r := Readings{DatabaseUp: err == nil, Pools: in.db.Pools()}
	if r.DatabaseUp {
		// After a failure the health is left out, and the other figures still hold.
		r.Channels, _ = in.ChannelStatuses(ctx, loaded.Channels)
	}
	for i, c := range loaded.Channels {
		for position, d := range c.OpenDevices {
			if d.LoadedQueue != nil {
				q := QueueReading{Channel: c.Name, Name: d.Name, Owned: d.LoadedQueue.Dispatched(), Totals: &d.Totals}
				if gauge, read := gauges[d.LoadedQueue.ID]; read && r.DatabaseUp {
					q.Stored = &gauge
				}
				r.Queues = append(r.Queues, q)
				continue
			}
			fault := d.Fault()
			if r.Channels != nil {
				fault = r.Channels[i].Devices[position].Fault
			}
			r.Devices = append(r.Devices, deviceReading(d, fault == nil))
		}
	}
	return r
}

func deviceReading(d *engine.Device, healthy bool) DeviceReading {
	counts := d.Results.Counts()
	r := DeviceReading{
		Channel: d.Channel.Name, Name: d.Name, Healthy: healthy,
		Results: map[devices.Outcome]int64{devices.Passed: counts.Passed, devices.Failed: counts.Failed},
	}
	if d.Kind.Role != devices.RoleSource {
		r.Results = counts.ByOutcome()
		r.Latency = &d.Latency
	}
	return r
}
