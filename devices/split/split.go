// Package split is the device that makes a message of each part of a body.
package split

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/plaintext"
	"github.com/sluice-engine/sluice/internal/query"
)

const (
	byJSON  = "json"
	byLines = "lines"
	byCSV   = "csv"
)

// Config is the settings of a split.
type Config struct {
	By            string             `yaml:"by" enum:"json,lines,csv" doc:"What the parts are: the elements of a JSON array, the lines that are not empty, or the rows below a CSV header."`
	Items         devices.Expression `yaml:"items" doc:"For json, a jq program that gives the array. By default it is the whole body."`
	Delimiter     string             `yaml:"delimiter" doc:"For csv, the character between values, or the word tab. By default it is a comma."`
	SkipLines     int                `yaml:"skip_lines" doc:"For csv, how many lines to pass over at the top, such as a title."`
	SkipFirstRows int                `yaml:"skip_first_rows" doc:"For csv, how many rows to leave out directly below the header, such as one of units."`
	SkipLastRows  int                `yaml:"skip_last_rows" doc:"For csv, how many rows to leave out at the end, such as one of totals."`
}

// Validate implements [devices.Validator].
func (c Config) Validate() (problems []devices.Problem) {
	refuse := func(key, text string) { problems = append(problems, devices.Problem{Key: []string{key}, Text: text}) }
	if c.By != byJSON && c.Items != nil {
		refuse("items", "lines and rows are taken from the whole body: leave items out, or set by: json")
	}
	if c.By != byCSV && c.Delimiter != "" {
		refuse("delimiter", "only CSV has a delimiter: leave it out, or set by: csv")
	} else if _, ok := parseDelimiter(c.Delimiter); !ok {
		refuse("delimiter", `write one character that is not a letter, a digit, a quote or a line break, such as ";", or the word tab`)
	}
	checkSkip := func(key string, count int) {
		if c.By != byCSV && count != 0 {
			refuse(key, "only CSV has lines to skip: leave it out, or set by: csv")
		} else if count < 0 {
			refuse(key, "cannot be negative; to skip none, leave it out")
		}
	}
	checkSkip("skip_lines", c.SkipLines)
	checkSkip("skip_first_rows", c.SkipFirstRows)
	checkSkip("skip_last_rows", c.SkipLastRows)
	return problems
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	switch {
	case c.By == byLines:
		return "each line"
	case c.By == byCSV:
		return "each CSV row"
	case c.Items == nil:
		return "each element of the body"
	}
	return "each element of " + strings.Join(strings.Fields(c.Items.String()), " ")
}

// Kind returns the split kind.
func Kind() devices.Kind {
	return devices.ExpanderKind("split", "Makes a message of each element of a JSON array, each line, or each CSV row.", Config{By: byJSON}, open)
}

func open(c Config, _ devices.Env) (_ devices.Expander, err error) {
	if c.Items == nil {
		c.Items, err = query.Compile(".", query.Limits{})
	}
	return split{c}, err
}

// Rehearse implements [devices.Rehearser]: a split has no outside effect to hold back.
func (c Config) Rehearse(env devices.Env, _ devices.Outside) (any, error) { return open(c, env) }

type split struct{ Config }

func (s split) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	all, err := s.partsOf(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	return emitParts(ctx, m, all, emit)
}

func (s split) partsOf(ctx context.Context, m *devices.Message) (parts, error) {
	// Decoding the text, and mending its line ends, can each take a copy.
	if err := budget.Reserve(ctx, devices.Size(len(m.Body()))); err != nil {
		return parts{}, err
	}
	text := plaintext.Unmarked(m.Body())
	switch err := plaintext.Check(m.Body(), text); {
	case err != nil:
		return parts{}, devices.Permanent(err)
	case s.By == byLines:
		return lines(withLineFeeds(text)), nil
	case s.By == byCSV:
		return csvRows(ctx, withLineFeeds(text), s.Config)
	}
	all, err := elements(ctx, s.Items, m)
	if devices.IsPermanent(err) {
		if broken := plaintext.BrokenJSON(text); broken != nil {
			err = devices.Permanent(fmt.Errorf("%w; mend it, or set by: lines if each line is a value", broken))
		}
	}
	return all, err
}

func emitParts(ctx context.Context, parent *devices.Message, all parts, emit devices.Emit) devices.Result {
	if all.count == 0 {
		return devices.Filter("nothing to split: " + all.whyNone)
	}
	index, count := 0, devices.Number(strconv.Itoa(all.count))
	for body, err := range all.bodies {
		if err != nil {
			return devices.Fail(fmt.Errorf("part %d: %w", index, err))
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
