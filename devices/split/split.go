// Package split has the device that makes a message from each part of a body.
package split

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/plaintext"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

const (
	byJSON  = "json"
	byLines = "lines"
	byCSV   = "csv"
)

// Config holds the settings of a split.
type Config struct {
	By            string             `yaml:"by" enum:"json,lines,csv" doc:"What the parts are: the elements of a JSON array, the non-empty lines, or the rows below a CSV header. A string element is taken as it is, and a row becomes an object of strings."`
	Items         devices.Expression `yaml:"items" doc:"For json, a jq program that gives the array. By default it is the whole body. Any other result errors the message."`
	Delimiter     string             `yaml:"delimiter" doc:"For csv, the character between values, or the word tab. By default it is a comma. A line such as sep=; above the header sets it too."`
	SkipLines     int                `yaml:"skip_lines" doc:"For csv, how many lines to skip above the header, such as a title."`
	SkipFirstRows int                `yaml:"skip_first_rows" doc:"For csv, how many non-empty rows to skip below the header, such as a row of units. Every file must have them."`
	SkipLastRows  int                `yaml:"skip_last_rows" doc:"For csv, how many non-empty rows to skip at the end, such as a row of totals. Every file must have them."`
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

// Rehearse implements [devices.Rehearser]. A split has no outside effect, so
// this is the normal device.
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
	// Decoding the text and normalizing its line ends can each make a copy.
	if err := budget.Reserve(ctx, devices.Size(len(m.Body()))); err != nil {
		return parts{}, err
	}
	text := plaintext.DecodeBOM(m.Body())
	if err := plaintext.Check(m.Body(), text); err != nil {
		return parts{}, devices.Permanent(err)
	}
	switch s.By {
	case byLines:
		return lines(withLineFeeds(text)), nil
	case byCSV:
		return csvRows(ctx, withLineFeeds(text), s.Config)
	}
	all, err := elements(ctx, s.Items, m)
	if devices.IsPermanent(err) {
		if broken := plaintext.JSONSyntaxError(text); broken != nil {
			err = devices.Permanent(fmt.Errorf("%w; correct it, or set by: lines if each line is a value", broken))
		}
	}
	return all, err
}

func emitParts(ctx context.Context, parent *devices.Message, all parts, emit devices.Emit) devices.Result {
	if all.count == 0 {
		return devices.Filter("nothing to split: " + all.emptyReason)
	}
	index := 0
	count := devices.Number(strconv.Itoa(all.count))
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
		child.Meta["split_index"] = devices.Number(strconv.Itoa(index))
		child.Meta["split_count"] = count
		verdicts := emit(ctx, child)
		if err := verdicts[0].Err; err != nil {
			return devices.Fail(err)
		}
		index++
	}
	return devices.Pass()
}
