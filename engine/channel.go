package engine

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
)

// maxReply is the most of a partner's reply that a history keeps.
const maxReply = 16 * devices.KB

// A channel is a channel file with its devices open.
type channel struct {
	*config.Channel
	log     *slog.Logger
	devices []*device
	queues  []*Queue
	valve   valve
	shift   shift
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
func (e *Engine) open(ctx context.Context, file *config.Channel) (*channel, error) {
	c := &channel{Channel: file, log: e.options.Log.With("channel", file.Name)}
	c.shift.begin(e.work)

	current := &stage.Stage{
		Channel: c.Name, Version: c.Version, Node: e.options.Node, MaxBody: e.options.MaxBody, MaxHops: int32(e.options.MaxHops), Redactor: e.redactor, Log: c.log,
	}
	for _, link := range file.Devices {
		d := newDevice(c, link)
		d.counters = e.counters.of(c.Name, link.Name)
		c.devices = append(c.devices, d)
		if link.Queue != nil {
			if current.Queue != "" {
				next := *current
				current.Next, next.Devices = link.Name, nil
				current = &next
			}
			if err := e.addQueue(ctx, d, current); err != nil {
				return c, fmt.Errorf("cannot open the queue %s: %w", link.Name, err)
			}
			continue
		}
		step := stage.Device{Name: link.Name, Branch: link.Branch, Policy: link.Policy, Report: d.report, Latency: &d.latency}
		if link.Branch == nil {
			opened, err := link.Kind.Open(link.Config, devices.Env{Channel: c.Name, Device: link.Name, MaxBody: e.options.MaxBody, Remember: e.options.Remember, Log: d.log, Health: d.setHealth, Receipts: receipts{e, d}, Memory: e.budget.Intake.Account().Take})
			if err != nil {
				return c, fmt.Errorf("cannot open the device %s: %w", link.Name, err)
			}
			switch d.opened = opened; link.Kind.Role {
			case devices.RoleSource:
				continue
			case devices.RoleExpander:
				step.Expander = opened.(devices.Expander)
			default:
				step.Processor = opened.(devices.Processor)
			}
		}
		current.Devices = append(current.Devices, step)
	}
	return c, nil
}

// addQueue makes d the queue of a stage that has only its devices ahead so far.
func (e *Engine) addQueue(ctx context.Context, d *device, s *stage.Stage) error {
	c := d.channel
	s.Queue, s.Ahead, s.Holds = d.Name, len(s.Devices), d.Queue.OnError == config.OnErrorHold
	s.MaxReply = min(maxReply, d.Queue.HistoryMaxBytes)
	id, err := e.db.Register(ctx, c.Name, d.Name)
	if err != nil {
		return err
	}
	var before *queue.Queue
	if old := e.loaded().queues[id]; old != nil {
		before = old.queue
	}
	q, err := queue.New(queue.Options{
		ID: id, Settings: *d.Queue, Stage: s, DB: e.db, Remember: e.options.Remember, Server: e.line, Trouble: e.trouble, Log: d.log,
		Totals: &d.totals, Budget: e.budget, Before: before,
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
	c := e.channel(channel)
	if c == nil {
		return nil, refuse(ErrNotFound, "there is no channel %q", channel)
	}
	for _, q := range c.queues {
		if q.Name == name {
			return q, nil
		}
	}
	return nil, refuse(ErrNotFound, "the channel %s has no queue %q", channel, name)
}

func (e *Engine) channel(name string) *channel { return e.loaded().channel(name) }
