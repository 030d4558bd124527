package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"time"
)

type statusCommand struct {
	Channel string `arg:"" optional:"" help:"The channel. By default all, the most troubled first."`
	JSON    bool   `help:"Print JSON."`
	serverFlags
}

type channelStatus struct {
	Name, State string
	Devices     []struct {
		Name  string
		Fault *struct {
			Cause string
			Since time.Time
		}
		Queue *struct {
			Counts        struct{ Queued, Errored int64 }
			WaitingReason string `json:"waiting_reason"`
		}
	}
}

func (c *statusCommand) Run(p *process) error {
	return c.connect(func(ctx context.Context, api *client) error {
		whole, channels, err := c.fetch(ctx, api)
		if err != nil {
			return err
		}
		return p.print(c.JSON, whole, func(w io.Writer) {
			if len(channels) == 0 {
				fmt.Fprintln(w, "No channels are loaded.")
			}
			for _, channel := range channels {
				channel.report(w)
			}
		})
	})
}

// fetch returns the server's answer as it came, and the channels in it.
func (c *statusCommand) fetch(ctx context.Context, api *client) (whole json.RawMessage, channels []channelStatus, err error) {
	path, query := "/channels", url.Values{"order": {"trouble"}}
	if c.Channel != "" {
		path, query = "/channels/"+url.PathEscape(c.Channel), nil
	}
	if err := api.get(ctx, path, query, &whole); err != nil {
		return nil, nil, err
	}
	var answer struct {
		channelStatus
		Channels []channelStatus
	}
	if err := json.Unmarshal(whole, &answer); err != nil {
		return nil, nil, fmt.Errorf("the server's answer cannot be read: %w", err)
	}
	if c.Channel != "" {
		return whole, []channelStatus{answer.channelStatus}, nil
	}
	return whole, answer.Channels, nil
}

func (c channelStatus) report(w io.Writer) {
	line := func(format string, args ...any) { fmt.Fprintln(w, printable(fmt.Sprintf(format, args...))) }
	line("%s: %s", c.Name, c.State)
	for _, d := range c.Devices {
		if d.Fault != nil {
			line("  %s: unhealthy since %s: %s", d.Name, d.Fault.Since.Format(time.RFC3339), d.Fault.Cause)
		}
		if d.Queue == nil {
			continue
		}
		line("  %s: %d queued, %d errored", d.Name, d.Queue.Counts.Queued, d.Queue.Counts.Errored)
		if d.Queue.WaitingReason != "" {
			line("    %s", d.Queue.WaitingReason)
		}
	}
}
