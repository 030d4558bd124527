// Package convert has the device that converts a body from one format to another.
package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// From is the name of a format that can be read.
type From string

// Choices implements [devices.Choice].
func (From) Choices() []string {
	return formats.Names(func(f *format.Format) bool { return f.Read != nil })
}

// To is the name of a format that can be written.
type To string

// Choices implements [devices.Choice].
func (To) Choices() []string {
	return formats.Names(func(f *format.Format) bool { return f.Write != nil })
}

// Config holds the settings of a convert.
type Config struct {
	From From `yaml:"from" required:"true" doc:"The body's format. A table becomes an array of objects."`
	To   To   `yaml:"to" required:"true" doc:"The format to write, in UTF-8."`
	format.ReadSettings
	format.ConvertSettings
	Order []string `yaml:"order" doc:"Names in the order in which to write them, at any depth. By default that is the body's order, or the order in the jq of a transform directly before."`
}

// Kind returns the convert kind.
func Kind() devices.Kind {
	return devices.ProcessorKind("convert", "Converts a body between JSON, XML, CSV and HL7.", Config{}, open)
}

func (c Config) options() format.Options {
	return format.Options{ReadSettings: c.ReadSettings, ConvertSettings: c.ConvertSettings}
}

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	from := formats.Named(string(c.From))
	to := formats.Named(string(c.To))
	if from == nil || to == nil {
		return nil // the loader has reported the name
	}
	problems := formats.CheckKeys(c.options(), slices.Concat(from.ReadKeys, to.WriteKeys))
	if from.Validate != nil {
		problems = append(problems, from.Validate(format.Reading, c.options())...)
	}
	if to.Validate != nil {
		problems = append(problems, to.Validate(format.Writing, c.options())...)
	}
	return problems
}

// Describe implements [devices.Describer].
func (c Config) Describe() string { return fmt.Sprintf("%s to %s", c.From, c.To) }

// A keyWriter is the config struct of a device that builds objects with jq, which sorts their keys.
type keyWriter interface {
	// KeyOrder returns the arguments for [jsonvalue.Reorder] that give the order in which the channel has the keys.
	KeyOrder() (*jsonvalue.Order, [][]string)
}

type converter struct {
	from, to *format.Format
	options  format.Options
	order    *jsonvalue.Order
	lists    [][]string
}

func open(c Config, env devices.Env) (devices.Processor, error) {
	d := converter{from: formats.Named(string(c.From)), to: formats.Named(string(c.To)), options: c.options()}
	d.options.Namespaces = env.Namespaces
	d.options.MaxPart = env.MaxBody
	d.options.Depth = cmp.Or(env.MaxDepth, query.DefaultLimits().Depth)
	d.options.IsWrittenBack = slices.ContainsFunc(env.Later, func(config any) bool {
		later, converts := config.(*Config)
		return converts && string(later.To) == string(c.From) && later.Order == nil
	})
	if c.Order != nil {
		d.order = jsonvalue.AtAnyDepth(c.Order)
	} else if previous, ok := env.Previous.(keyWriter); ok {
		d.order, d.lists = previous.KeyOrder()
	}
	return d, nil
}

// maxMemory limits the estimate for a parsed body. A conversion runs in the server's own process.
const maxMemory = 512 * devices.MB

// Process implements [devices.Processor].
func (d converter) Process(ctx context.Context, m *devices.Message) devices.Result {
	estimate := d.from.ParsedSize
	if d.from.ReadSize != nil {
		estimate = d.from.ReadSize
	}
	needed := 3*devices.Size(len(m.Body())) + estimate(m.Body())
	if needed > maxMemory {
		const text = "the body needs more than %s of memory to convert; divide it with a split first"
		return devices.Fail(devices.Permanent(fmt.Errorf(text, units.FormatSize(maxMemory))))
	}
	if err := budget.Reserve(ctx, needed); err != nil {
		return devices.Cancel(err)
	}
	value, err := d.read(ctx, m)
	if err != nil {
		return devices.Fail(devices.Permanent(fmt.Errorf("cannot read the body as %s: %w", d.from.Title, err)))
	}
	jsonvalue.Reorder(value, d.order, d.lists)
	text, err := d.to.Write(value, d.options)
	if err != nil {
		return devices.Fail(devices.Permanent(fmt.Errorf("cannot write %s: %w", d.to.Title, err)))
	}
	formats.SetText(m, text)
	return devices.Pass()
}

func (d converter) read(ctx context.Context, m *devices.Message) (any, error) {
	in, err := formats.NewInput(formats.Section(m.Body()), m.Charset())
	if err != nil {
		return nil, err
	}
	return d.from.Read(ctx, in, d.options)
}
