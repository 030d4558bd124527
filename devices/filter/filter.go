// Package filter has the device that keeps only the messages that meet a
// condition.
package filter

import (
	"context"
	"errors"
	"log/slog"

	"github.com/sluice-engine/sluice/devices"
)

// Config holds the settings of a filter.
type Config struct {
	Keep   devices.Expression `yaml:"keep" required:"true" doc:"A jq condition. A message passes if it is true. A result that is not a boolean errors the message."`
	Reason devices.Template   `yaml:"reason" doc:"Why a message was not kept. By default, and if this template fails, the reason quotes the condition."`
	As     string             `yaml:"as" enum:"filtered,errored" doc:"The state of a message that is not kept. It is not retried."`
}

// Describe implements [devices.Describer].
func (c Config) Describe() string { return "keep " + c.Keep.String() }

// Kind returns the filter kind.
func Kind() devices.Kind {
	return devices.ProcessorKind("filter", "Passes the messages that meet a condition, and stops the rest.",
		Config{As: "filtered"},
		func(c Config, _ devices.Env) (devices.Processor, error) { return filter{c}, nil })
}

type filter struct{ Config }

func (f filter) Process(ctx context.Context, m *devices.Message) devices.Result {
	keep, err := f.Keep.Test(ctx, m)
	switch {
	case err != nil:
		return devices.Fail(err)
	case keep:
		return devices.Pass()
	case f.As == "errored":
		return devices.Fail(devices.Permanent(errors.New(f.reason(ctx, m))))
	}
	return devices.Filter(f.reason(ctx, m))
}

// reason returns why the message is not kept. It never fails: the outcome is
// already decided, and a missing field in the reason's template must not turn
// it into an error.
func (f filter) reason(ctx context.Context, m *devices.Message) string {
	if f.Reason != nil {
		text, err := f.Reason.Render(ctx, m, nil)
		if err != nil {
			m.Log(slog.LevelWarn, "the reason could not be written: "+err.Error())
		} else if text != "" {
			if len(f.Reason.Literals()) == 1 {
				m.Summarize(text) // it has no placeholder
			}
			return text
		}
	}
	text := "does not meet " + f.Keep.String()
	m.Summarize(text)
	return text
}
