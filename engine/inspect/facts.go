package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// storedState is what the database has about some channels.
type storedState struct {
	policy  policy
	queues  map[record.QueueID]*QueueStatus
	polls   map[*engine.Channel]*PollStatus
	devices map[telemetry.DeviceKey]telemetry.DeviceRecord
	alerts  map[record.QueueID][]telemetry.Alert
}

// readStoredState reads the state of the channels, with this node's latest results in it. Other nodes' are up to a second old.
func readStoredState(ctx context.Context, in *Inspector, channels []*engine.Channel) (s storedState, err error) {
	s.policy = in.policy
	var ids []string
	var queues []*Queue
	for _, c := range channels {
		ids = append(ids, c.ID)
		for _, q := range c.Queues {
			queues = append(queues, in.view(q))
		}
	}
	if len(queues) == 0 {
		return s, nil
	}
	s.queues, err = in.statuses(ctx, queues)
	if err != nil {
		return s, err
	}
	s.polls, err = in.polls(ctx, channels, s.queues)
	if err != nil {
		return s, err
	}
	// The results are read after the counts, so that they include those of every message that is counted as settled.
	queues[0].Loaded.FlushDeviceReports(ctx)
	s.devices, err = monitor.DeviceRecords(ctx, in.db, ids)
	if err != nil {
		return s, err
	}
	alerts, err := monitor.OpenAlerts(ctx, in.db)
	s.alerts = map[record.QueueID][]telemetry.Alert{}
	for _, a := range alerts {
		s.alerts[a.QueueID] = append(s.alerts[a.QueueID], a)
	}
	return s, err
}

// facts returns what a channel's health depends on.
func (s storedState) facts(c *engine.Channel, now time.Time) ChannelFacts {
	facts := ChannelFacts{Now: now, SourcePause: s.queues[c.Queues[0].ID].SourcePause}
	for _, q := range c.Queues {
		queue := s.queues[q.ID].facts()
		queue.Alerts = s.alerts[q.ID]
		facts.Queues = append(facts.Queues, queue)
	}
	queuesPassed := 0
	for _, d := range c.OpenDevices {
		if d.LoadedQueue != nil {
			queuesPassed++
		}
		position := max(queuesPassed-1, 0)
		device := DeviceFacts{
			Name: d.Name, Source: d.Kind.Role == devices.RoleSource, BeforeQueue: queuesPassed == 0,
			DeviceRecord: s.deviceRecord(d),
			Waiting:      FailureAt(s.queues[c.Queues[position].ID].Failing, d.Name),
		}
		if device.Source {
			device.PollFault = s.polls[c].fault()
		}
		facts.Queues[position].Devices = append(facts.Queues[position].Devices, device)
	}
	return facts
}

// facts returns those of the queue itself, without its alerts and devices.
func (q *QueueStatus) facts() QueueFacts {
	return QueueFacts{
		Name: q.Name, Synchronous: q.Mode == config.Synchronous, Full: q.Full, Waits: q.Waits,
		Errored: q.Counts.Errored, OldestWaiting: q.OldestWaiting,
	}
}

// deviceRecord returns what is stored about a device, with each cause as the role may see it.
func (s storedState) deviceRecord(d *engine.Device) telemetry.DeviceRecord {
	r := s.devices[d.Key()]
	streaks := map[telemetry.StreakKind]telemetry.Streak{}
	for kind, streak := range r.Streaks {
		streak.Cause = s.policy.systemCause(streak.Cause)
		streaks[kind] = streak
	}
	r.Streaks = streaks
	r.Faults = slices.Clone(r.Faults)
	for i := range r.Faults {
		r.Faults[i].Cause = s.policy.systemCause(r.Faults[i].Cause)
	}
	return r
}
