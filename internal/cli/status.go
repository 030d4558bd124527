package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
)

type statusCommand struct {
	Channel string `arg:"" optional:"" help:"The channel. By default all, those with the worst problems first."`
	JSON    bool   `help:"Print JSON."`
	serverFlags
}

func (c *statusCommand) Run(p *process) error {
	return c.connect(func(ctx context.Context, api *client) error {
		raw, channels, err := c.fetch(ctx, api)
		if err != nil {
			return err
		}
		return p.print(c.JSON, raw, func(w io.Writer) {
			if len(channels) == 0 {
				fmt.Fprintln(w, "No channels are loaded.")
			}
			for _, channel := range channels {
				printChannel(w, channel)
			}
		})
	})
}

// fetch returns the server's answer as it came, and the channels in it.
func (c *statusCommand) fetch(ctx context.Context, api *client) (raw json.RawMessage, channels []apitype.Channel, err error) {
	path := "/channels"
	query := url.Values{"order": {"trouble"}}
	if c.Channel != "" {
		path = "/channels/" + url.PathEscape(c.Channel)
		query = nil
	}
	if err := api.get(ctx, path, query, &raw); err != nil {
		return nil, nil, err
	}
	// The response is one channel or a list, depending on the path.
	var answer struct {
		apitype.Channel
		apitype.ChannelList
	}
	if err := json.Unmarshal(raw, &answer); err != nil {
		return nil, nil, fmt.Errorf("the server's answer cannot be read: %w", err)
	}
	if c.Channel != "" {
		return raw, []apitype.Channel{answer.Channel}, nil
	}
	return raw, answer.Channels, nil
}

func printChannel(w io.Writer, c apitype.Channel) {
	line := func(format string, args ...any) { fmt.Fprintln(w, printable(fmt.Sprintf(format, args...))) }
	line("%s: %s", c.Name, c.Verdict)
	for _, d := range c.Devices {
		if d.Fault != nil {
			line("  %s: unhealthy since %s: %s", d.Name, d.Fault.Since.Format(time.RFC3339), d.Fault.Cause)
		}
		for _, cause := range c.Causes {
			if cause.Device == d.Name && cause.Kind != inspect.DeviceUnhealthy {
				line("  %s", cause.Text)
			}
		}
		if d.Queue == nil {
			continue
		}
		line("  %s: %d queued, %d errored", d.Name, d.Queue.Counts[record.Queued], d.Queue.Counts[record.Errored])
		if d.Queue.WaitingReason != "" {
			line("    %s", d.Queue.WaitingReason)
		}
		for _, cause := range d.Queue.Causes {
			if cause.Kind == inspect.QueueFull || cause.Kind == inspect.QueueLate || cause.Kind == inspect.OpenAlert {
				line("    %s", cause.Text)
			}
		}
	}
}
