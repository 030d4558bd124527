package engine

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/layout"
)

// A channel is a channel file with its devices open.
type channel struct {
	*config.Channel
	log     *slog.Logger
	devices []*device
	queues  []*Queue
	valve   valve
	shift   shift
	intake  intakeLock
	// id, order and record are what the database knows it by, as of its loading.
	id     string
	order  layout.Order
	record *layout.Channel
	// unconfirmed is set while an edit keeps it stopped on this node.
	unconfirmed atomic.Pointer[unconfirmedEdit]
}

// A Queue offers the operations on one queue.
type Queue struct {
	// Channel and Name are as in the channel file.
	Channel, Name string

	engine  *Engine
	channel *channel
	queue   *queue.Queue
	// gone is set, and channel is nil, for a queue that is only in the database.
	gone *remnant
}

// open opens a channel's devices. It returns the channel with an error too, to be closed.
func (e *Engine) open(ctx context.Context, p *plan, planned *plannedChannel) (*channel, error) {
	file := planned.file
	c := &channel{Channel: file, id: planned.id, order: planned.order, record: p.next.Channel(planned.id), log: channelLog(e.options.Log, file)}
	c.shift.begin(e.work)

	for place, link := range file.Devices {
		d := newDevice(c, link)
		d.id = c.order[place].ID
		d.counters = e.counters.of(c.id, d.id)
		c.devices = append(c.devices, d)
		if link.Queue != nil || link.Branch != nil {
			continue
		}
		opened, err := link.Kind.Open(link.Config, devices.Env{
			Channel: c.Name, Device: link.Name, MaxBody: e.options.MaxBody, Remember: e.options.Remember, Log: d.log, Health: d.setHealth,
			Receipts: receipts{e, d}, Journal: &journal{engine: e, device: d}, Synchronous: isSynchronous(file.Devices, place),
			ChannelID: c.id, State: sourceState{e, c}, Paused: c.valve.isShut,
			Memory: e.budget.Intake.Account().Take, Restricted: link.RestrictsSteps(), Redact: file.Redactor.String,
		})
		if err != nil {
			return c, fmt.Errorf("cannot open the device %s: %w", link.Name, err)
		}
		d.opened = opened
	}

	server := stage.Stage{Node: e.options.Node, MaxBody: e.options.MaxBody, MaxHops: int32(e.options.MaxHops), Redactor: file.Redactor, Log: c.log}
	server.IDs = stage.NewIDs(c.id, c.record.DeviceIDs())
	stages := stage.Build(file, server, func(place int) stage.Opened {
		d := c.devices[place]
		return stage.Opened{Device: d.opened, Report: d.report, Latency: &d.latency}
	})
	for _, d := range c.devices {
		if d.Queue == nil {
			continue
		}
		if err := e.addQueue(ctx, p, d, stages[len(c.queues)]); err != nil {
			return c, fmt.Errorf("cannot open the queue %s: %w", d.Name, err)
		}
	}
	return c, nil
}

// isSynchronous gives [devices.Env.Synchronous] for the device at a place.
func isSynchronous(links []config.Device, place int) bool {
	step := -1
	if role := links[place].Kind.Role; role == devices.RoleSource || role == devices.RoleExpander {
		step = 1
	}
	for i := place; i >= 0 && i < len(links); i += step {
		if links[i].Queue != nil {
			return links[i].Queue.Mode == config.Synchronous
		}
	}
	return false
}

// addQueue makes d the queue of a stage.
func (e *Engine) addQueue(ctx context.Context, p *plan, d *device, s *stage.Stage) error {
	c := d.channel
	id, err := e.queueID(ctx, p, c.id, d.id)
	if err != nil {
		return err
	}
	var before *queue.Queue
	if old := e.loaded().queues[id]; old != nil {
		before = old.queue
	}
	var earlierKeys string
	if len(c.queues) > 0 {
		earlierKeys = c.queues[len(c.queues)-1].queue.KeyOrigin()
	}
	q, err := queue.New(queue.Options{
		ID: id, Settings: *d.Queue, Stage: s, DB: e.db, Remember: e.options.Remember, Server: e.line, Trouble: e.trouble, Log: d.log,
		Totals: &d.totals, Budget: e.budget, Before: before, EarlierKeys: earlierKeys, Overruled: c.overruled,
	})
	if err != nil {
		return err
	}
	d.queue = &Queue{Channel: c.Name, Name: d.Name, engine: e, channel: c, queue: q}
	c.queues = append(c.queues, d.queue)
	return nil
}

func (c *channel) close() {
	defer c.shift.interrupt(nil)
	for _, d := range c.devices {
		if d.queue != nil {
			d.queue.queue.Close()
		} else if closer, ok := d.opened.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				d.log.Warn("the device did not close cleanly", "error", err)
			}
		}
	}
}

// Queue returns a queue of a loaded channel.
func (e *Engine) Queue(channel, name string) (*Queue, error) {
	c, err := e.channel(channel)
	if err != nil {
		return nil, err
	}
	for _, q := range c.queues {
		if q.Name == name {
			return q, nil
		}
	}
	return nil, refuse(ErrNotFound, "the channel %s has no queue %.64q", channel, name)
}

func (e *Engine) channel(name string) (*channel, error) {
	if c := e.loaded().channel(name); c != nil {
		return c, nil
	}
	return nil, refuse(ErrNotFound, "there is no channel %.64q", name)
}
