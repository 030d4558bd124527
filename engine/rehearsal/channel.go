// Package rehearsal takes messages through a channel's stages with every
// outside effect held back. It uses no database or network, writes no file and never waits.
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

// Options are the server's settings that bear on a stage. Each zero field has the server's default.
type Options struct {
	MaxBody devices.Size
	MaxHops int
	// IDs gives a renamed device the idempotency keys that it has in a server.
	IDs stage.IDs
	// Redactor hides secrets in what is sent, besides the channel's own, such as those of the channels that hand over to it.
	Redactor *redact.Redactor
}

// A Channel is a channel file that is ready to be rehearsed. It is safe for concurrent use.
type Channel struct {
	name string
	// source is the name of the channel's source, if it has one.
	source string
	queues []rehearsed
	opened []any
	// inward names the expanders that work from the message alone.
	inward  []string
	secrets *redact.Redactor
}

// rehearsed is a queue's settings and its stage.
type rehearsed struct {
	*stage.Stage
	settings *config.Queue
}

// Open readies a channel's devices. It opens no source, and nothing that sends or fetches.
func Open(file *config.Channel, o Options) (*Channel, error) {
	c := &Channel{name: file.Name, opened: make([]any, len(file.Devices)), secrets: redact.Join(file.Redactor, o.Redactor)}
	server := stage.Stage{
		MaxBody: cmp.Or(o.MaxBody, stage.DefaultMaxBody), MaxHops: int32(cmp.Or(o.MaxHops, stage.DefaultMaxHops)),
		Redactor: file.Redactor, Log: slog.New(slog.DiscardHandler), Store: storeFetched, IDs: o.IDs,
	}
	for place, link := range file.Devices {
		switch {
		case link.Queue != nil:
			c.queues = append(c.queues, rehearsed{settings: link.Queue})
		case link.Kind.Role == devices.RoleSource:
			c.source = link.Name
		case link.Branch == nil:
			opened, err := open(link, devices.Env{
				Channel: file.Name, Device: link.Name, MaxBody: server.MaxBody, Log: server.Log,
				Health: func(error) {}, Receipts: noReceipts{}, Restricted: link.RestrictsSteps(), Redact: file.Redactor.String,
			})
			if err != nil {
				c.Close()
				return nil, fmt.Errorf("cannot open the device %s: %s", link.Name, c.secrets.String(err.Error()))
			}
			c.opened[place] = opened
			if _, fetches := opened.(devices.Fetcher); link.Kind.Role == devices.RoleExpander && !fetches {
				c.inward = append(c.inward, link.Name)
			}
		}
	}
	stages := stage.Build(file, server, func(place int) stage.Opened {
		return stage.Opened{Device: c.opened[place], Latency: new(stage.Latency)}
	})
	for n, s := range stages {
		for i := range s.Devices {
			s.Devices[i].Retries.Mode = doubt.Rehearsing
		}
		c.queues[n].Stage = s
	}
	return c, nil
}

func open(link config.Device, env devices.Env) (any, error) {
	if r, ok := link.Config.(devices.Rehearser); ok {
		return r.Rehearse(env, func(ctx context.Context, s devices.Sending) devices.StandIn { return runOf(ctx).send(link.Name, s) })
	}
	if link.Kind.Role == devices.RoleProcessor {
		return link.Kind.Open(link.Config, env)
	}
	// Whether an expander fetches shows only once it is open, so it is taken to.
	return opaque(link.Name), nil
}

// Inward reports whether the named device is an expander that has no partner, such as a split.
func (c *Channel) Inward(device string) bool { return slices.Contains(c.inward, device) }

// Close releases the channel's devices.
func (c *Channel) Close() {
	for _, d := range c.opened {
		if closer, ok := d.(io.Closer); ok {
			_ = closer.Close() // it has nothing outside to leave undone
		}
	}
}
