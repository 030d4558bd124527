package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// loadFlags are the limits on channel files and their expressions.
type loadFlags struct {
	MaxChannelFile devices.Size  `group:"Limits" default:"1MB" help:"The largest channel file."`
	MaxDepth       uint16        `group:"Limits" default:"1000" help:"The deepest nesting of JSON or XML that jq or a script reads."`
	MaxJQTime      time.Duration `group:"Limits" name:"max-jq-time" default:"5s" help:"The most processor time that all jq and scripts together may take in one attempt of a message. The devices before the first queue, and a queue's own expressions, each get this time again. Plain paths are not counted."`
	MaxJQMemory    devices.Size  `group:"Limits" name:"max-jq-memory" default:"512MB" help:"The most memory that one run of jq or a script may take, with the parsed body. A quarter is reserved for garbage, and one device's results may take a quarter."`
}

func (f loadFlags) loader(p *process) config.Loader {
	return config.Loader{
		Kinds:       p.kinds,
		MaxFileSize: f.MaxChannelFile,
		Limits:      query.Limits{Time: f.MaxJQTime, Depth: int(f.MaxDepth), Memory: f.MaxJQMemory},
	}
}

type validateCommand struct {
	Paths          []string `arg:"" name:"path" default:"." help:"Channel files, or folders of them (the current folder)."`
	JSON           bool     `name:"json" help:"Print JSON with valid, channels (name, file), and findings and unchecked (file, line, column, message)."`
	WithoutSecrets bool     `help:"Skip and list the settings whose secrets or variables are not set. Their jq and templates must still compile."`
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
	loader.WithoutVariables = c.WithoutSecrets
	loader.WithoutSecrets = c.WithoutSecrets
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
	result := validation{
		Valid:     len(findings) == 0,
		Findings:  append(config.Findings{}, findings...),
		Unchecked: config.Findings{},
		Channels:  []validChannel{},
	}
	for _, channel := range channels {
		result.Channels = append(result.Channels, validChannel{channel.Name, channel.File})
		result.Unchecked = append(result.Unchecked, channel.Unchecked...)
	}
	if err := p.print(true, result, nil); err != nil {
		return err
	}
	if result.Valid {
		return nil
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
