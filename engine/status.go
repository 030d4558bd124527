package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

// A ChannelState sums up a channel in a word.
type ChannelState string

// The states of a channel. A stop counts before an unhealthy device, and that before a paused queue or source.
const (
	Running   ChannelState = "running"
	Paused    ChannelState = "paused"
	Unhealthy ChannelState = "unhealthy"
	Stopped   ChannelState = "stopped"
)

// ChannelStatus is a channel as it stands.
type ChannelStatus struct {
	Name, Description string
	// Version is that of the channel's file on this node.
	Version string
	State   ChannelState
	Devices []DeviceStatus
	// Stop is nil unless the channel is stopped.
	Stop *repository.Pause
}

// DeviceStatus is a device as it stands on this node.
type DeviceStatus struct {
	Name, Type string
	// Role is empty for a queue.
	Role devices.Role
	// Summary says what the device is set to do, with secrets redacted.
	Summary string
	// Fault is nil while the device is healthy. Every node has one while a message waits for the device's partner.
	Fault *Fault
	// Pause is set for a source that is paused.
	Pause *repository.Pause
	// These count the device's outcomes since this node started. A source
	// passes what is stored, and fails what is refused for good.
	Passed, Filtered, Cancelled, Failed, Delayed int64
	// Queue is set for a queue.
	Queue *QueueStatus
}

// QueueStatus is a queue as it stands on all nodes.
type QueueStatus struct {
	Channel, Name string
	Mode          config.Mode
	Concurrency   int
	// Disabled says that the channel file or its schedule has the queue stopped now.
	Disabled bool
	// Gone says that none of this node's channels has the queue, and Elsewhere that another living node's do.
	Gone, Elsewhere bool
	// Full says that the queue's quota has no room for another message.
	Full bool
	// Fields are the names of the declared fields, sorted.
	Fields []string
	repository.QueueStatus
	// OldestWaiting is when the first message that is queued was received, or zero.
	OldestWaiting time.Time
	// WaitingReason says in a sentence why the queue isn't moving. It is empty if nothing stands in its way.
	WaitingReason string
	// Blocker is the message that the reason blames, if an operator can move it along.
	Blocker *Blocker
	// Failing has, for each of the queue's devices, the first message that waits for its partner.
	Failing []PartnerFailure
}

// Channels returns every channel, in the order loaded.
func (e *Engine) Channels(ctx context.Context) ([]ChannelStatus, error) {
	return e.channelStatuses(ctx, e.loaded().channels)
}

// Channel returns one channel.
func (e *Engine) Channel(ctx context.Context, name string) (ChannelStatus, error) {
	c, err := e.channel(name)
	if err != nil {
		return ChannelStatus{}, err
	}
	statuses, err := e.channelStatuses(ctx, []*channel{c})
	if err != nil {
		return ChannelStatus{}, err
	}
	return statuses[0], nil
}

func (e *Engine) channelStatuses(ctx context.Context, channels []*channel) ([]ChannelStatus, error) {
	var listed []*Queue
	for _, c := range channels {
		listed = append(listed, c.queues...)
	}
	queues, err := e.statuses(ctx, listed)
	if err != nil {
		return nil, err
	}
	all := make([]ChannelStatus, len(channels))
	for i, c := range channels {
		status := ChannelStatus{Name: c.Name, Description: c.Redactor.String(c.Description), Version: c.Version, State: Running}
		first := queues[c.queues[0].queue.ID]
		current := first
		for _, d := range c.devices {
			device := d.status()
			if f := failureAt(current.Failing, d.Name); f != nil {
				device.Fault = f.fault(device.Fault)
			}
			if device.Role == devices.RoleSource {
				device.Pause = first.SourcePause
			}
			if device.Fault != nil && veiled(ctx) {
				device.Fault = &Fault{hidden, device.Fault.Since}
			}
			if d.queue != nil {
				current = queues[d.queue.queue.ID]
				device.Queue = current
			}
			if device.Fault != nil {
				status.State = Unhealthy
			} else if (device.Pause != nil || device.Queue != nil && device.Queue.Pause != nil) && status.State == Running {
				status.State = Paused
			}
			status.Devices = append(status.Devices, device)
		}
		if status.Stop = first.Stop; status.Stop != nil {
			status.State = Stopped
		}
		all[i] = status
	}
	return all, nil
}

func (d *device) status() DeviceStatus {
	status := DeviceStatus{
		Name: d.Name, Type: d.Type, Role: d.Kind.Role, Fault: d.health.fault.Load(),
		Passed: d.passed.Load(), Filtered: d.filtered.Load(), Cancelled: d.cancelled.Load(), Failed: d.failed.Load(), Delayed: d.delayed.Load(),
	}
	if d.Branch != nil {
		status.Role, status.Summary = devices.RoleProcessor, d.channel.Redactor.String(d.Branch.Describe())
	} else if describer, ok := d.Config.(devices.Describer); ok {
		status.Summary = d.channel.Redactor.String(describer.Describe())
	}
	return status
}

// Status returns the queue as it stands.
func (q *Queue) Status(ctx context.Context) (*QueueStatus, error) {
	queues, err := q.engine.statuses(ctx, []*Queue{q})
	return queues[q.queue.ID], err
}

// StoppedKeys lists the keys that are paused, and those that an error holds.
func (q *Queue) StoppedKeys(ctx context.Context) ([]repository.StoppedKey, error) {
	keys, err := q.engine.db.StoppedKeys(ctx, q.queue.ID)
	return keys, unavailable(err)
}

func (e *Engine) statuses(ctx context.Context, queues []*Queue) (map[repository.QueueID]*QueueStatus, error) {
	ids := make([]repository.QueueID, len(queues))
	for i, q := range queues {
		ids[i] = q.queue.ID
	}
	stored, err := e.db.Statuses(ctx, ids)
	if err != nil {
		return nil, unavailable(err)
	}
	heads, err := e.db.Summaries(ctx, ids, headIDs(ids, stored))
	if err != nil {
		return nil, unavailable(err)
	}
	headOf := make(map[repository.QueueID]*repository.Summary, len(heads))
	for i := range heads {
		headOf[heads[i].QueueID] = &heads[i]
	}
	failing, err := e.firstFailing(ctx, slices.DeleteFunc(slices.Clone(queues), func(q *Queue) bool { return stored[q.queue.ID].Head == 0 }))
	if err != nil {
		return nil, unavailable(err)
	}
	all := make(map[repository.QueueID]*QueueStatus, len(ids))
	for _, q := range queues {
		id := q.queue.ID
		s := &QueueStatus{
			Channel: q.Channel, Name: q.Name, Mode: q.queue.Settings.Mode, Concurrency: q.queue.Settings.Concurrency,
			Fields: q.fields(), QueueStatus: stored[id], Gone: q.gone != nil, Elsewhere: q.gone != nil && len(q.gone.nodes) > 0,
		}
		if edit := q.unconfirmedEdit(); edit != nil {
			s.Stop = edit.stop()
		}
		if head := headOf[id]; head != nil {
			s.OldestWaiting = head.ReceivedAt
		}
		_, s.Disabled = q.queue.Disabled(time.Now())
		s.Full = !q.queue.Quota().Allows(repository.Volume{Messages: s.Counts.Queued + s.Counts.Delayed + 1, Bytes: s.Counts.Bytes + 1})
		if s.Failing, err = q.partnerFailures(ctx, &s.QueueStatus, failing[id]); err != nil {
			return nil, unavailable(err)
		}
		if s.WaitingReason, s.Blocker, err = q.waits(ctx, s, headOf[id]); err != nil {
			return nil, unavailable(err)
		}
		all[id] = s
	}
	return all, nil
}

func headIDs(ids []repository.QueueID, stored map[repository.QueueID]repository.QueueStatus) []int64 {
	heads := make([]int64, len(ids))
	for i, id := range ids {
		heads[i] = stored[id].Head
	}
	return heads
}

func (q *Queue) fields() []string { return slices.Sorted(maps.Keys(q.queue.Settings.Fields)) }
