package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/devicestore"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

// open opens a channel's devices and queues. After an error it still returns the channel, for the caller to close.
func (e *Engine) open(ctx context.Context, p *plan.Plan, planned *plan.Channel) (*Channel, error) {
	file := planned.File
	c := &Channel{Channel: file, ID: planned.ID, Order: planned.Order, Layout: p.Layout(planned), Log: channelLog(e.options.Log, file)}
	c.lifecycle.begin(e.workCtx)

	// queueIDs has an id at the position of each queue, and 0 elsewhere.
	queueIDs := make([]record.QueueID, len(file.Devices))
	for position, settings := range file.Devices {
		id := c.Order[position].ID
		c.OpenDevices = append(c.OpenDevices, newDevice(c, settings, id, e.counters.of(c.ID, id), e.deviceReporter))
		if settings.Queue == nil {
			continue
		}
		var err error
		queueIDs[position], err = p.QueueID(ctx, planned, id)
		if err != nil {
			return c, fmt.Errorf("cannot open the queue %s: %w", settings.Name, err)
		}
	}

	for position, d := range c.OpenDevices {
		if d.Queue != nil || d.Branch != nil {
			continue
		}
		opened, err := d.Kind.Open(d.Config, e.environment(d, position, queueIDs))
		if err != nil {
			return c, fmt.Errorf("cannot open the device %s: %w", d.Name, err)
		}
		d.opened = opened
	}

	stages := c.buildStages(e.options)
	for position, d := range c.OpenDevices {
		if d.Queue == nil {
			continue
		}
		if err := e.addQueue(d, queueIDs[position], stages[len(c.Queues)]); err != nil {
			return c, fmt.Errorf("cannot open the queue %s: %w", d.Name, err)
		}
	}
	return c, nil
}

// environment returns what the engine gives to the device at a position when it opens it.
func (e *Engine) environment(d *Device, position int, queueIDs []record.QueueID) devices.Env {
	c := d.Channel
	firstQueue := cmp.Or(queueIDs...)
	nextQueue := cmp.Or(queueIDs[position:]...)
	var previousQueue record.QueueID
	for _, id := range queueIDs[:position] {
		previousQueue = cmp.Or(id, previousQueue)
	}
	store := devicestore.New(e.db, e.database, e.options.Remember)
	env := c.Env(position)
	env.ChannelID = c.ID
	env.MaxBody = e.options.MaxBody
	env.Remember = e.options.Remember
	env.Synchronous = isSynchronous(c.Devices, position)
	env.Log = d.log
	env.Health = d.setHealth
	env.Refused = d.noteRefusal
	env.Paused = func() bool { return c.IsHalted() || c.Queues[0].PausesSource() }
	env.Memory = e.budget.Intake.Account().Take
	env.SMTP = e.options.SMTP
	env.Receipts = store.Receipts(nextQueue, d.id)
	env.Journal = store.Journal(previousQueue)
	env.State = store.SourceState(firstQueue, func() int64 { return c.Queues[0].SourceEpoch() })
	return env
}

// isSynchronous reports whether the queue that a device works with is synchronous.
// For a source or an expander that is the next queue, and for any other device the previous one.
func isSynchronous(links []config.Device, position int) bool {
	step := -1
	if role := links[position].Kind.Role; role == devices.RoleSource || role == devices.RoleExpander {
		step = 1
	}
	for i := position; i >= 0 && i < len(links); i += step {
		if links[i].Queue != nil {
			return links[i].Queue.Mode == config.Synchronous
		}
	}
	return false
}

// buildStages returns one stage for each of the channel's queues.
func (c *Channel) buildStages(o Options) []*stage.Stage {
	shared := stage.Stage{
		Node: o.Node, MaxBody: o.MaxBody, MaxHops: int32(o.MaxHops),
		Redactor: c.Redactor, Log: c.Log, IDs: stage.NewIDs(c.ID, c.Layout.DeviceIDs()),
	}
	return stage.Build(c.Channel, shared, func(position int) stage.Opened {
		d := c.OpenDevices[position]
		return stage.Opened{Device: d.opened, Report: d.report, Latency: &d.Latency}
	})
}

// addQueue makes d the queue of a stage.
func (e *Engine) addQueue(d *Device, id record.QueueID, s *stage.Stage) error {
	c := d.Channel
	s.OnFail = func(messageID, reason string) {
		d.Results.AddFailure(telemetry.Errors, messageID, c.storedReason(reason))
	}
	options := queue.Options{
		ID: id, Settings: *d.Queue, Stage: s, DB: e.db, SourceIDRetention: e.options.Remember, ServerQuotaWaiters: e.serverQuota,
		Budget: e.budget, SetDatabaseHealth: e.database.Report, OnOverride: c.noteOverride, Log: d.log, Totals: &d.Totals,
	}
	if old := e.Snapshot().Queues[id]; old != nil {
		options.Previous = old.Queue
	}
	if len(c.Queues) > 0 {
		options.PreviousKeyOrigin = c.Queues[len(c.Queues)-1].KeyOrigin()
	}
	q, err := queue.New(options)
	if err != nil {
		return err
	}
	d.LoadedQueue = &Queue{Queue: q, Channel: c, Name: d.Name, engine: e, results: d.Results}
	c.Queues = append(c.Queues, d.LoadedQueue)
	return nil
}
