// Package script has the device that runs JavaScript on each message.
package script

import (
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/javascript"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// Config holds the settings of a script.
type Config struct {
	Source devices.Code      `yaml:"source" required:"true" doc:"The body of a strict-mode JavaScript function, run in a new runtime for each message. Variables are not filled in here."`
	Vars   map[string]string `yaml:"vars" doc:"Text that the script reads as vars.NAME. Variables and secrets are filled in here."`
}

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	if position, err := javascript.Check(c.Source.String()); err != nil {
		return []devices.Problem{{Key: []string{"source"}, Text: err.Error(), At: position}}
	}
	return nil
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	first, _, more := strings.Cut(strings.TrimSpace(c.Source.String()), "\n")
	if more {
		first += " …"
	}
	return "JavaScript: " + first
}

// Kind returns the script kind.
func Kind() devices.Kind {
	return devices.ProcessorKind("script", "Runs JavaScript that can change, filter, cancel, delay or fail a message.",
		Config{},
		func(c Config, env devices.Env) (devices.Processor, error) {
			return query.Script(c.Source, c.Vars, env.MaxBody), nil
		})
}
