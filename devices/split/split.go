// Package split is the device that makes a message of each part of a body.
package split

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
)

const byLines = "lines"

// Config is the settings of a split.
type Config struct {
	By    string             `yaml:"by" enum:"json,lines" doc:"What the parts are: the elements of a JSON array, or the lines that are not empty."`
	Items devices.Expression `yaml:"items" doc:"A jq program that gives the array. By default it is the whole body."`
}

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	if c.By == byLines && c.Items != nil {
		return []devices.Problem{{Key: []string{"items"}, Text: "lines are taken from the whole body: leave items out, or set by: json"}}
	}
	return nil
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	switch {
	case c.By == byLines:
		return "each line"
	case c.Items == nil:
		return "each element of the body"
	}
	return "each element of " + strings.Join(strings.Fields(c.Items.String()), " ")
}

// Kind returns the split kind.
func Kind() devices.Kind {
	return devices.ExpanderKind("split", "Makes a message of each element of a JSON array, or of each line.", Config{By: "json"}, open)
}

func open(c Config, _ devices.Env) (_ devices.Expander, err error) {
	if c.Items == nil {
		c.Items, err = query.Compile(".", query.Limits{})
	}
	return split{c}, err
}

type split struct{ Config }

func (s split) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	if s.By == byLines {
		return emitParts(ctx, m, lines(m.Body()), emit)
	}
	all, err := elements(ctx, s.Items, m)
	if err != nil {
		return devices.Fail(err)
	}
	return emitParts(ctx, m, all, emit)
}

func emitParts(ctx context.Context, parent *devices.Message, all parts, emit devices.Emit) devices.Result {
	if all.count == 0 {
		return devices.Filter("nothing to split: " + all.whyNone)
	}
	index, count := 0, devices.Number(strconv.Itoa(all.count))
	for body, err := range all.bodies {
		if err != nil {
			return devices.Fail(devices.Permanent(fmt.Errorf("part %d: %w", index, err)))
		}
		if err := ctx.Err(); err != nil {
			return devices.Fail(err)
		}
		child := devices.NewMessage(body)
		child.Meta = make(devices.Metadata, len(parent.Meta)+2)
		maps.Copy(child.Meta, parent.Meta)
		child.Meta["split_index"], child.Meta["split_count"] = devices.Number(strconv.Itoa(index)), count
		if err := emit(ctx, child)[0].Err; err != nil {
			return devices.Fail(err)
		}
		index++
	}
	return devices.Pass()
}
