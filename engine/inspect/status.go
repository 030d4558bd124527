package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/search"
)

// A ChannelState sums up a channel in a word.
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
	State   ChannelState
	Devices []DeviceStatus
	// Stop is nil unless the channel is stopped.
	Stop *record.Pause
	// Poll is nil unless the channel's source polls.
	Poll *PollStatus
}

// DeviceStatus is the current state of a device on this node.
type DeviceStatus struct {
	Name, Type string
	// Role is empty for a queue.
	Role devices.Role
	// Summary says what the device is set to do, with secrets redacted.
	Summary string
	// Fault is nil while the device is healthy. Every node has one while a message waits for the device's partner.
	Fault *health.Fault
	// Pause is set for a source that is paused.
	Pause *record.Pause
	// These count the device's outcomes since this node started. A source
	// passes what is stored, and fails what is refused permanently.
	Passed, Filtered, Cancelled, Failed, Delayed int64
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
	// OldestWaiting is when the first message that is queued was received, or zero.
	OldestWaiting time.Time
	// WaitingReason says in a sentence why the queue isn't moving. It is empty if nothing blocks it.
	WaitingReason string
	// Blocker is the message that the others wait for, if an operator can retry, error or skip it.
	Blocker *Blocker
	// Failing has, for each of the queue's devices, the first message that waits for its partner.
	Failing []PartnerFailure
}

// Channels returns every channel, in the order loaded.
func (in *Inspector) Channels(ctx context.Context) ([]ChannelStatus, error) {
	return in.channelStatuses(ctx, in.snapshot().Channels)
}

// Channel returns one channel.
func (in *Inspector) Channel(ctx context.Context, name string) (ChannelStatus, error) {
	c, err := in.snapshot().Channel(name)
	if err != nil {
		return ChannelStatus{}, err
	}
	statuses, err := in.channelStatuses(ctx, []*engine.Channel{c})
	if err != nil {
		return ChannelStatus{}, err
	}
	return statuses[0], nil
}

func (in *Inspector) channelStatuses(ctx context.Context, channels []*engine.Channel) ([]ChannelStatus, error) {
	var listed []*Queue
	for _, c := range channels {
		for _, q := range c.Queues {
			listed = append(listed, in.view(q))
		}
	}
	queues, err := in.statuses(ctx, listed)
	if err != nil {
		return nil, err
	}
	polls, err := in.polls(ctx, channels, queues)
	if err != nil {
		return nil, err
	}
	all := make([]ChannelStatus, len(channels))
	for i, c := range channels {
		status := ChannelStatus{Name: c.Name, Description: c.Redactor.String(c.Description), Version: c.Version, State: Running, Poll: polls[c]}
		first := queues[c.Queues[0].ID]
		current := first
		for _, d := range c.OpenDevices {
			device := deviceStatus(d)
			if f := FailureAt(current.Failing, d.Name); f != nil {
				device.Fault = f.fault(device.Fault)
			}
			if device.Role == devices.RoleSource {
				device.Pause = first.SourcePause
				device.Fault = cmp.Or(status.Poll.fault(), device.Fault)
			}
			if device.Fault != nil {
				device.Fault = &health.Fault{Cause: in.policy.cause(device.Fault.Message, device.Fault.Cause), Since: device.Fault.Since}
			}
			if d.LoadedQueue != nil {
				current = queues[d.LoadedQueue.ID]
				device.Queue = current
			}
			queuePaused := device.Queue != nil && device.Queue.Pause != nil
			if device.Fault != nil {
				status.State = Unhealthy
			} else if (device.Pause != nil || queuePaused) && status.State == Running {
				status.State = Paused
			}
			status.Devices = append(status.Devices, device)
		}
		status.Stop = first.Stop
		if status.Stop != nil {
			status.State = Stopped
		}
		all[i] = status
	}
	return all, nil
}

func deviceStatus(d *engine.Device) DeviceStatus {
	status := DeviceStatus{
		Name: d.Name, Type: d.Type, Role: d.Kind.Role, Fault: d.Fault(),
		Passed: d.Passed.Load(), Filtered: d.Filtered.Load(), Cancelled: d.Cancelled.Load(),
		Failed: d.Failed.Load(), Delayed: d.Delayed.Load(),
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
	queues, err := q.in.statuses(ctx, []*Queue{q})
	return queues[q.ID], err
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
		return nil, errs.Database(err)
	}
	heads, err := search.Summaries(ctx, in.db, ids, headIDs(ids, stored))
	if err != nil {
		return nil, errs.Database(err)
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
		return nil, errs.Database(err)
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
			s.OldestWaiting = head.ReceivedAt
		}
		if err := (explainer{q}).explain(ctx, s, head, failing[id]); err != nil {
			return nil, errs.Database(err)
		}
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
