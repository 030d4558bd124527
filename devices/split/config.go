package split

import (
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

const byJSON = "json"

// By is the name of a format that can be split.
type By string

// Choices implements [devices.Choice].
func (By) Choices() []string {
	return formats.Names(func(f *format.Format) bool { return f.Split != nil })
}

// Config holds the settings of a split.
type Config struct {
	By    By                 `yaml:"by" doc:"What the parts are: the elements of a JSON array, the non-empty lines, the XML elements with one name, the HL7 messages, or the rows of a table, which is csv, xlsx or fixed. A string element is taken as it is, and a row becomes an object of strings."`
	Items devices.Expression `yaml:"items" doc:"For json, a jq program that gives the array. By default it is the whole body. Any other result errors the message. For a file above --max-body it must be a plain path, such as .data.orders."`
	format.ReadSettings
	Charset    string `yaml:"charset" doc:"The body's charset, such as windows-1252, in place of any other that is stated for it. A byte order mark still decides first."`
	OnComplete string `yaml:"on_complete" doc:"A queue, as channel/queue, that gets one summary when every part has been processed, filtered or errored."`
}

// Kind returns the split kind.
func Kind() devices.Kind {
	const summary = "Makes a message of each element of a JSON array, each line, each XML element of one name, each HL7 message, or each row of a table."
	kind := devices.ExpanderKind("split", summary, Config{By: byJSON}, open)
	kind.Streams = true
	return kind
}

func (c Config) format() *format.Format { return formats.Named(string(c.By)) }

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	f := c.format()
	options := format.Options{ReadSettings: c.ReadSettings}
	problems := slices.Concat(formats.CheckKeys(options, f.ReadKeys), formats.CharsetProblems(c.Charset))
	if c.By != byJSON && c.Items != nil {
		problems = append(problems, format.Problem("only JSON has items: leave it out, or set by: json", "items")...)
	}
	if f.Validate != nil {
		problems = append(problems, f.Validate(format.Splitting, options)...)
	}
	return problems
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	switch {
	case c.Element != "":
		return "each <" + c.Element + ">"
	case c.By != byJSON:
		return "each " + c.format().Part
	case c.Items == nil:
		return "each element of the body"
	}
	return "each element of " + strings.Join(strings.Fields(c.Items.String()), " ")
}

// SummaryQueue implements [devices.Completer].
func (c Config) SummaryQueue() string { return c.OnComplete }

// Rehearse implements [devices.Rehearser]. A split has no outside effect, so
// this is the normal device.
func (c Config) Rehearse(env devices.Env, _ devices.Outside) (any, error) { return open(c, env) }
