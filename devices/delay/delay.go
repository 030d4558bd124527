// Package delay has the device that makes a message wait until a later time.
package delay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// Config holds the settings of a delay.
type Config struct {
	For   *time.Duration     `yaml:"for" doc:"How long a message waits after it reaches the device; set this or until. Later messages of its key pass it."`
	Until devices.Expression `yaml:"until" doc:"A jq program that gives the time to wait for: RFC 3339 with an offset, or seconds since 1970. A past time passes at once. Anything else, including null and a time in milliseconds, errors the message."`
	When  devices.Expression `yaml:"when" doc:"A jq condition. A message for which it is false passes at once. when and until are not evaluated again after the delay."`
}

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	switch {
	case c.For == nil && c.Until == nil:
		return []devices.Problem{{Text: "a delay needs an end: set for or until"}}
	case c.For != nil && c.Until != nil:
		return []devices.Problem{{Key: []string{"until"}, Text: "for and until both give the end: keep one of them"}}
	}
	return nil
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	var text string
	if c.For != nil {
		text = "for " + units.FormatDuration(*c.For)
	} else {
		text = "until " + c.Until.String()
	}
	if c.When != nil {
		text += " when " + c.When.String()
	}
	return strings.Join(strings.Fields(text), " ")
}

// Kind returns the delay kind.
func Kind() devices.Kind {
	kind := devices.ProcessorKind("delay", "Sets a message aside until a later time, and lets others pass it.",
		Config{},
		func(c Config, _ devices.Env) (devices.Processor, error) { return delay{c}, nil })
	kind.Delays = true
	return kind
}

type delay struct{ Config }

func (d delay) Process(ctx context.Context, m *devices.Message) devices.Result {
	if m.Woken {
		return devices.Pass()
	}
	if d.When != nil {
		applies, err := d.When.Test(ctx, m)
		if err != nil {
			return devices.Fail(fmt.Errorf("when: %w", err))
		}
		if !applies {
			return devices.Pass()
		}
	}
	end, err := d.end(ctx, m)
	switch {
	case err != nil:
		return devices.Fail(fmt.Errorf("until: %w", err))
	case end.After(time.Now()):
		return devices.Delay(end)
	}
	return devices.Pass()
}

func (d delay) end(ctx context.Context, m *devices.Message) (time.Time, error) {
	if d.For != nil {
		return time.Now().Add(*d.For), nil
	}
	value, ok, err := d.Until.Value(ctx, m)
	switch {
	case err != nil:
		return time.Time{}, err
	case !ok:
		return time.Time{}, devices.Permanent(errors.New("it gave null or nothing; to let such a message pass, add // 0"))
	}
	end, err := parseTime(value)
	return end, devices.Permanent(err)
}

// lastSecond is the end of the year 9999, the limit of RFC 3339. A current time
// in milliseconds is above it, so that mistake gives an error and does not
// delay a message forever.
const lastSecond = 253_402_300_799

func parseTime(value devices.Value) (time.Time, error) {
	if value.Type == devices.TypeNumber {
		seconds, err := strconv.ParseFloat(value.Data, 64)
		if err != nil || math.Abs(seconds) > lastSecond {
			return time.Time{}, fmt.Errorf("%s is out of range as seconds since 1970; if it counts milliseconds, divide it by 1000", excerpt(value))
		}
		return time.UnixMicro(int64(math.Round(seconds * 1e6))), nil
	}
	// RFC 3339 allows a lower-case t and z, and Go does not.
	end, err := time.Parse(time.RFC3339, strings.ToUpper(value.Data))
	if err != nil {
		return time.Time{}, fmt.Errorf("%s is not a time; give one such as 2030-01-31T09:00:00Z, or a number of seconds since 1970", excerpt(value))
	}
	return end, nil
}

// excerpt shortens a value for an error, because it may be a whole body.
func excerpt(value devices.Value) string {
	const limit = 64
	text := value.Data
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	if value.Type == devices.TypeText {
		return strconv.Quote(text)
	}
	return text
}
