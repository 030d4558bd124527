package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/query"
)

// loadFlags are the limits on channel files and their expressions.
type loadFlags struct {
	MaxChannelFile devices.Size  `group:"Limits" default:"1MB" help:"The largest channel file."`
	MaxDepth       uint16        `group:"Limits" default:"1000" help:"The deepest nesting of JSON or XML that jq or a script reads."`
	MaxJQTime      time.Duration `group:"Limits" name:"max-jq-time" default:"5s" help:"The longest that a jq expression or a script may take on one message."`
}

func (f loadFlags) loader(p *process) config.Loader {
	return config.Loader{Kinds: p.kinds, MaxFileSize: f.MaxChannelFile, Limits: query.Limits{Time: f.MaxJQTime, Depth: int(f.MaxDepth)}}
}

type validateCommand struct {
	Paths []string `arg:"" name:"path" help:"Channel files, or folders of them."`
	loadFlags
}

func (c *validateCommand) Run(p *process) error {
	channels, findings := c.loader(p).Load(c.Paths...)
	if err := report(p.stdout, findings); err != nil {
		return err
	}
	for _, channel := range channels {
		fmt.Fprintf(p.stdout, "%s: the channel %s is valid\n", channel.File, channel.Name)
	}
	return nil
}

// report prints the findings, and fails if there are any.
func report(w io.Writer, findings config.Findings) error {
	for _, finding := range findings {
		fmt.Fprintln(w, finding)
	}
	if len(findings) > 0 {
		return errReported
	}
	return nil
}
