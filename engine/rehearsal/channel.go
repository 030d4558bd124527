// Package rehearsal runs messages through a channel's stages without any external effect. It uses no database
// or network, writes no file and never waits.
package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/redact"
)

// Options are the server's settings that affect a stage. Each zero field has the server's default.
type Options struct {
	MaxBody devices.Size
	MaxHops int
	// IDs gives a renamed device the idempotency keys that it has in a server.
	IDs stage.IDs
	// Redactor masks more secrets than the channel's own in what is sent, such as those of the channels that hand
	// over to it.
	Redactor *redact.Redactor
}

// A Channel is a channel file that is ready to be rehearsed. It is safe for concurrent use.
type Channel struct {
	name string
	// source is the name of the channel's source, if it has one.
	source string
	queues []queueStage
	opened []any
	// localExpanders names the expanders that use only the message, and fetch nothing.
	localExpanders []string
	secrets        *redact.Redactor
}

// A queueStage is a queue's stage with the queue's settings.
type queueStage struct {
	*stage.Stage
	settings *config.Queue
}

// Open prepares a channel's devices. It opens no source, and nothing that sends or fetches.
func Open(file *config.Channel, o Options) (*Channel, error) {
	c := &Channel{name: file.Name, opened: make([]any, len(file.Devices)), secrets: redact.Join(file.Redactor, o.Redactor)}
	defaults := stage.Stage{
		MaxBody: cmp.Or(o.MaxBody, stage.DefaultMaxBody), MaxHops: int32(cmp.Or(o.MaxHops, stage.DefaultMaxHops)),
		Redactor: file.Redactor, Log: slog.New(slog.DiscardHandler), Store: storeFetched, IDs: o.IDs,
	}
	for index, device := range file.Devices {
		switch {
		case device.Queue != nil:
			c.queues = append(c.queues, queueStage{settings: device.Queue})
		case device.Kind.Role == devices.RoleSource:
			c.source = device.Name
		case device.Branch == nil:
			env := file.Env(index)
			env.MaxBody = defaults.MaxBody
			env.Log = defaults.Log
			env.Health = func(error) {}
			env.Receipts = noReceipts{}
			opened, err := open(device, env)
			if err != nil {
				c.Close()
				return nil, fmt.Errorf("cannot open the device %s: %s", device.Name, c.secrets.String(err.Error()))
			}
			c.opened[index] = opened
			if _, fetches := opened.(devices.Fetcher); device.Kind.Role == devices.RoleExpander && !fetches {
				c.localExpanders = append(c.localExpanders, device.Name)
			}
		}
	}
	stages := stage.Build(file, defaults, func(index int) stage.Opened {
		return stage.Opened{Device: c.opened[index], Latency: new(stage.Latency)}
	})
	for n, s := range stages {
		for i := range s.Devices {
			s.Devices[i].Retries.Mode = doubt.Rehearsing
		}
		c.queues[n].Stage = s
	}
	return c, nil
}

func open(device config.Device, env devices.Env) (any, error) {
	if r, ok := device.Config.(devices.Rehearser); ok {
		return r.Rehearse(env, func(ctx context.Context, s devices.Sending) devices.StandIn {
			return recorderFrom(ctx).send(device.Name, s)
		})
	}
	if device.Kind.Role == devices.RoleProcessor {
		return device.Kind.Open(device.Config, env)
	}
	// Whether an expander fetches shows only once it is open, so assume that it does.
	return opaque(device.Name), nil
}

// IsLocalExpander reports whether the named device is an expander that calls no partner, such as a split.
func (c *Channel) IsLocalExpander(device string) bool {
	return slices.Contains(c.localExpanders, device)
}

// Close releases the channel's devices.
func (c *Channel) Close() {
	for _, d := range c.opened {
		if closer, ok := d.(io.Closer); ok {
			_ = closer.Close() // a rehearsed device has no external work that could be lost
		}
	}
}

// SourceCharset returns the setting charset of the source, or "".
func (c *Channel) SourceCharset() string { return c.queues[0].Charset }
