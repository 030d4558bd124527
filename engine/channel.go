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
}

// A Queue offers the operations on one queue.
type Queue struct {
	// Channel and Name are as in the channel file.
	Channel, Name string

	engine  *Engine
	channel *channel
	queue   *queue.Queue
}

// open adds a channel to the engine. On an error it stays there, to be closed.
func (e *Engine) open(ctx context.Context, file *config.Channel) error {
	c := &channel{Channel: file, log: file.Redactor.Logger(e.options.Log).With("channel", file.Name)}
	e.channels = append(e.channels, c)

	current := &stage.Stage{Node: e.options.Node, MaxBody: e.options.MaxBody, Redactor: c.Redactor, Log: c.log}
	for _, link := range file.Devices {
		d := newDevice(c, link)
		c.devices = append(c.devices, d)
		if link.Queue != nil {
			current.Queue, current.Ahead = link.Name, len(current.Devices)
			current.MaxReply = min(maxReply, link.Queue.HistoryMaxBytes)
			if err := e.addQueue(ctx, c, d, current); err != nil {
				return err
			}
			continue
		}
		var err error
		d.opened, err = link.Kind.Open(link.Config, devices.Env{Channel: c.Name, Device: link.Name, Log: d.log, Health: d.setHealth})
		if err != nil {
			d.opened = nil
			return fmt.Errorf("cannot open the device %s: %w", link.Name, err)
		}
		if link.Kind.Role != devices.RoleSource {
			current.Devices = append(current.Devices,
				stage.Device{Name: link.Name, Processor: d.opened.(devices.Processor), Policy: link.Policy, Report: d.report})
		}
	}
	return nil
}

func (e *Engine) addQueue(ctx context.Context, c *channel, d *device, s *stage.Stage) error {
	id, err := e.db.Register(ctx, c.Name, d.Name)
	if err != nil {
		return fmt.Errorf("cannot register the queue %s: %w", d.Name, err)
	}
	d.queue = &Queue{Channel: c.Name, Name: d.Name, engine: e, channel: c, queue: queue.New(queue.Options{
		ID: id, Settings: *d.Queue, Stage: s, DB: e.db, Remember: e.options.Remember, Trouble: e.trouble, Log: d.log,
	})}
	c.queues, e.queues[id] = append(c.queues, d.queue), d.queue
	return nil
}

func (c *channel) close() {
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

func (e *Engine) channel(name string) *channel {
	for _, c := range e.channels {
		if c.Name == name {
			return c
		}
	}
	return nil
}
