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
	MaxJQTime      time.Duration `group:"Limits" name:"max-jq-time" default:"5s" help:"The most processor time that all jq and scripts together may take in one try of a message."`
	MaxJQMemory    devices.Size  `group:"Limits" name:"max-jq-memory" default:"512MB" help:"The most memory that one run of jq or a script may take, with the parsed body."`
}

func (f loadFlags) loader(p *process) config.Loader {
	return config.Loader{Kinds: p.kinds, MaxFileSize: f.MaxChannelFile, Limits: query.Limits{Time: f.MaxJQTime, Depth: int(f.MaxDepth), Memory: f.MaxJQMemory}}
}

type validateCommand struct {
	Paths          []string `arg:"" name:"path" help:"Channel files, or folders of them."`
	JSON           bool     `name:"json" help:"Print the result as JSON."`
	WithoutSecrets bool     `help:"Pass over the settings whose secrets or variables are not set, and list them."`
	loadFlags
}

// validation is what validate --json prints. No list is null.
type validation struct {
	Valid     bool            `json:"valid"`
	Findings  config.Findings `json:"findings"`
	Unchecked config.Findings `json:"unchecked"`
	Channels  []validChannel  `json:"channels"`
}

type validChannel struct {
	Name string `json:"name"`
	File string `json:"file"`
}

func (c *validateCommand) Run(p *process) error {
	loader := c.loader(p)
	loader.WithoutSecrets, loader.WithoutVariables = c.WithoutSecrets, c.WithoutSecrets
	channels, findings := loader.Load(c.Paths...)
	if c.JSON {
		return p.printValidation(channels, findings)
	}
	if err := report(p.stdout, findings); err != nil {
		return err
	}
	for _, channel := range channels {
		verdict := "valid"
		if channel.Unchecked != nil {
			fmt.Fprintln(p.stdout, channel.Unchecked)
			verdict = "valid, as far as it was checked"
		}
		fmt.Fprintf(p.stdout, "%s: the channel %s is %s\n", channel.File, channel.Name, verdict)
	}
	return nil
}

func (p *process) printValidation(channels []*config.Channel, findings config.Findings) error {
	result := validation{len(findings) == 0, append(config.Findings{}, findings...), config.Findings{}, []validChannel{}}
	for _, channel := range channels {
		result.Channels = append(result.Channels, validChannel{channel.Name, channel.File})
		result.Unchecked = append(result.Unchecked, channel.Unchecked...)
	}
	if err := p.print(true, result, nil); err != nil || result.Valid {
		return err
	}
	return errReported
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
