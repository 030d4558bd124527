package inspect

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/search"
)

// A ChannelState is a coarser [Verdict]. A channel that is stuck, disabled or refusing has the state Running.
type ChannelState string

// The states of a channel. If several apply, Stopped comes first, then Unhealthy, then Paused.
const (
	Running   ChannelState = "running"
	Paused    ChannelState = "paused"
	Unhealthy ChannelState = "unhealthy"
	Stopped   ChannelState = "stopped"
)

// ChannelStatus is the current state of a channel.
type ChannelStatus struct {
	Name, Description string
	// Version is that of the channel's file on this node.
	Version string
	Health
	State   ChannelState
	Devices []DeviceStatus
	// CountedSince is when the counts of the devices began, or zero.
	CountedSince time.Time
	// Stop is nil unless the channel is stopped.
	Stop *record.Pause
	// Poll is nil unless the channel's source polls.
	Poll *PollStatus
}

// DeviceStatus is the current state of a device, over all nodes.
type DeviceStatus struct {
	Name, Type string
	// Role is empty for a queue.
	Role devices.Role
	// Summary says what the device is set to do, with secrets redacted.
	Summary string
	// Health has the causes that are in the device. Fault is nil unless one of them is that it is unhealthy.
	Health Health
	Fault  *health.Fault
	// Pause is set for a source that is paused.
	Pause *record.Pause
	telemetry.DeviceCounts
	// Queue is set for a queue.
	Queue *QueueStatus
}

// QueueStatus is the current state of a queue, over all nodes.
type QueueStatus struct {
	Channel, Name string
	Mode          config.Mode
	Concurrency   int
	// Disabled says that the channel file or its schedule has the queue stopped now.
	Disabled bool
	// Orphaned says that none of this node's channels has the queue, and Elsewhere that another live node has it.
	Orphaned, Elsewhere bool
	// Full says that the queue's quota has no room for another message.
	Full bool
	// Fields are the names of the declared fields, sorted.
	Fields []string
	search.QueueStatus
	// HeadReceivedAt is when the first message that is queued was received, or zero.
	HeadReceivedAt time.Time
	Health         Health
	// Waits are the reasons why the queue isn't moving, and WaitingReason is their text. It is empty if nothing is in the way.
	Waits         Waits
	WaitingReason string
	// Blocker is the message that the others wait for, if an operator can retry, error or skip it.
	Blocker *Blocker
	// Failing has, for each of the queue's devices, the first message that waits for its partner.
	Failing []PartnerFailure
}

// Channels returns every channel, in the order loaded.
func (in *Inspector) Channels(ctx context.Context) ([]ChannelStatus, error) {
	statuses, err := in.ChannelStatuses(ctx, in.snapshot().Channels)
	return statuses, errs.Database(err)
}

// Channel returns one channel.
func (in *Inspector) Channel(ctx context.Context, name string) (ChannelStatus, error) {
	c, err := in.snapshot().Channel(name)
	if err != nil {
		return ChannelStatus{}, err
	}
	statuses, err := in.ChannelStatuses(ctx, []*engine.Channel{c})
	if err != nil {
		return ChannelStatus{}, errs.Database(err)
	}
	return statuses[0], nil
}

// ChannelStatuses returns the status of each of the channels. Its error is the database's own.
func (in *Inspector) ChannelStatuses(ctx context.Context, channels []*engine.Channel) ([]ChannelStatus, error) {
	stored, err := readStoredState(ctx, in, channels)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	all := make([]ChannelStatus, len(channels))
	for i, c := range channels {
		all[i] = stored.channelStatus(c, in.policy.health(Assess(stored.facts(c, now))))
	}
	return all, nil
}

func (s storedState) channelStatus(c *engine.Channel, h Health) ChannelStatus {
	first := s.queues[c.Queues[0].ID]
	status := ChannelStatus{
		Name: c.Name, Description: c.Redactor.String(c.Description), Version: c.Version,
		Health: h, State: h.state(), Stop: first.Stop, Poll: s.polls[c],
	}
	for _, d := range c.OpenDevices {
		stored := s.devices[d.Key()]
		device := deviceStatus(d, h.OfDevice(d.Name))
		device.Summary = s.policy.description(device.Summary)
		device.DeviceCounts = stored.DeviceCounts
		if device.Role == devices.RoleSource {
			device.Pause = first.SourcePause
		}
		if d.LoadedQueue != nil {
			device.Queue = s.queues[d.LoadedQueue.ID]
			device.Queue.Health = h.OfQueue(d.Name)
		}
		since := stored.CountedSince
		if !since.IsZero() && (status.CountedSince.IsZero() || since.Before(status.CountedSince)) {
			status.CountedSince = since
		}
		status.Devices = append(status.Devices, device)
	}
	return status
}

func deviceStatus(d *engine.Device, h Health) DeviceStatus {
	status := DeviceStatus{Name: d.Name, Type: d.Type, Role: d.Kind.Role, Health: h}
	for _, c := range h.Causes {
		if c.Fault != nil {
			status.Fault = &health.Fault{Cause: c.Fault.Detail, Since: c.Since}
		}
	}
	if d.Branch != nil {
		status.Role = devices.RoleProcessor
		status.Summary = d.Channel.Redactor.String(d.Branch.Describe())
	} else if describer, ok := d.Config.(devices.Describer); ok {
		status.Summary = d.Channel.Redactor.String(describer.Describe())
	}
	return status
}

// Status returns the current state of the queue.
func (q *Queue) Status(ctx context.Context) (*QueueStatus, error) {
	if q.Loaded == nil {
		queues, err := q.in.statuses(ctx, []*Queue{q})
		if err != nil {
			return nil, errs.Database(err)
		}
		status := queues[q.ID]
		status.Health = Assess(ChannelFacts{Now: time.Now(), Queues: []QueueFacts{status.facts()}})
		return status, nil
	}
	channel := q.Loaded.Channel
	stored, err := readStoredState(ctx, q.in, []*engine.Channel{channel})
	if err != nil {
		return nil, errs.Database(err)
	}
	status := stored.queues[q.ID]
	status.Health = q.policy.health(Assess(stored.facts(channel, time.Now())).OfQueue(q.Name))
	return status, nil
}

// StoppedKeys lists the keys that are paused, and those that an error holds.
func (q *Queue) StoppedKeys(ctx context.Context) ([]record.StoppedKey, error) {
	keys, err := search.StoppedKeys(ctx, q.db, q.ID)
	return q.policy.stoppedKeys(keys), errs.Database(err)
}

func (in *Inspector) statuses(ctx context.Context, queues []*Queue) (map[record.QueueID]*QueueStatus, error) {
	ids := make([]record.QueueID, len(queues))
	for i, q := range queues {
		ids[i] = q.ID
	}
	stored, err := search.QueueStatuses(ctx, in.db, ids)
	if err != nil {
		return nil, err
	}
	heads, err := search.Summaries(ctx, in.db, ids, headIDs(ids, stored))
	if err != nil {
		return nil, err
	}
	headOf := make(map[record.QueueID]*record.Summary, len(heads))
	for i := range heads {
		headOf[heads[i].QueueID] = &heads[i]
	}
	var busy []*engine.Queue
	for _, q := range queues {
		if q.Loaded != nil && stored[q.ID].Head != 0 {
			busy = append(busy, q.Loaded)
		}
	}
	failing, err := engine.FirstFailing(ctx, in.db, busy)
	if err != nil {
		return nil, err
	}
	stalls, err := readStalls(ctx, in.db, queues)
	if err != nil {
		return nil, err
	}
	all := make(map[record.QueueID]*QueueStatus, len(ids))
	for _, q := range queues {
		id := q.ID
		s := &QueueStatus{
			Channel: q.Channel, Name: q.Name, Mode: q.Config().Mode, Concurrency: q.Config().Concurrency,
			Fields: q.fields(), QueueStatus: stored[id], Orphaned: q.Loaded == nil, Elsewhere: len(q.OtherNodes) > 0,
		}
		head := headOf[id]
		if head != nil {
			s.HeadReceivedAt = head.ReceivedAt
		}
		if err := (explainer{q}).explain(ctx, s, head, failing[id], stalls[id]); err != nil {
			return nil, err
		}
		s.WaitingReason = s.Waits.String()
		s.Blocker = s.Waits.Blocker()
		all[id] = s
	}
	return all, nil
}

func headIDs(ids []record.QueueID, stored map[record.QueueID]search.QueueStatus) []int64 {
	heads := make([]int64, len(ids))
	for i, id := range ids {
		heads[i] = stored[id].Head
	}
	return heads
}
