// Package transform has the device that rewrites a message's body and metadata.
package transform

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// Format is the name of a format that a template can have.
type Format string

const formatText = "text"

// Choices implements [devices.Choice].
func (Format) Choices() []string {
	return append(formats.Names(func(f *format.Format) bool { return f.Escapes != nil }), formatText)
}

// Config holds the settings of a transform. Each of them reads the message as
// it reached the device.
type Config struct {
	JQ       devices.Expression            `yaml:"jq" doc:"A jq program that gives the new body: a string as it is, anything else as compact JSON with sorted keys. Null, no result or several results error the message."`
	Template devices.Template              `yaml:"template" doc:"The new body as text, in place of jq. Placeholder values are escaped for its format, unless the placeholder ends in | @text."`
	Format   Format                        `yaml:"format" doc:"The template's format. By default it is json, xml or hl7 if the template begins and ends as one of those, and otherwise text, which escapes nothing."`
	HL7      map[string]devices.Expression `yaml:"hl7" doc:"Values to set in an HL7 message, each by its path and from a jq program. Null clears the value or removes the segment, and no result leaves it. All other bytes stay as they are."`
	Meta     map[string]devices.Expression `yaml:"meta" doc:"Metadata to set, each from a jq program. Null or nothing removes the entry. It reads the message as it reached the device."`
}

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	var problems []devices.Problem
	switch {
	case c.JQ != nil && c.Template != nil:
		problems = append(problems, devices.Problem{Key: []string{"template"}, Text: "jq and template both give the body: keep one of them"})
	case len(c.HL7) > 0 && (c.JQ != nil || c.Template != nil):
		problems = append(problems, devices.Problem{Key: []string{"hl7"}, Text: "hl7 changes the body, and so does jq or template: use two transforms"})
	case c.JQ == nil && c.Template == nil && len(c.HL7) == 0 && len(c.Meta) == 0:
		problems = append(problems, devices.Problem{Text: "this transform changes nothing: set jq, template, hl7 or meta"})
	}
	if c.Format != "" && c.Template == nil {
		problems = append(problems, devices.Problem{Key: []string{"format"}, Text: "only a template has a format; to change the format of a body, use convert"})
	}
	for _, name := range c.metaNames() {
		if name == "" || c.Meta[name] == nil {
			problems = append(problems, devices.Problem{Key: []string{"meta", name}, Text: "an entry of meta needs a name and a jq program"})
		}
	}
	_, hl7Problems := c.assignments()
	return append(problems, hl7Problems...)
}

// Describe implements [devices.Describer].
func (c Config) Describe() string {
	var parts []string
	switch {
	case c.JQ != nil:
		parts = append(parts, strings.Join(strings.Fields(c.JQ.String()), " "))
	case c.Template != nil:
		parts = append(parts, strings.Join(strings.Fields(c.Template.String()), " "))
	}
	if len(c.HL7) > 0 {
		parts = append(parts, "set "+strings.Join(slices.Sorted(maps.Keys(c.HL7)), ", "))
	}
	if len(c.Meta) > 0 {
		parts = append(parts, "set "+strings.Join(c.metaNames(), ", "))
	}
	return strings.Join(parts, "; ")
}

func (c Config) metaNames() []string { return slices.Sorted(maps.Keys(c.Meta)) }

// KeyOrder tells a convert after this device in which order the jq has the keys of its objects.
func (c Config) KeyOrder() (*jsonvalue.Order, [][]string) {
	if c.JQ == nil {
		return nil, nil
	}
	return query.KeyOrder(c.JQ)
}

// renderer returns nil if there is no template.
func (c Config) renderer() query.Renderer {
	if c.Template == nil {
		return nil
	}
	f := formats.Named(string(c.Format))
	if c.Format == "" {
		f = formats.OfTemplate(c.Template.Literals())
	}
	if f == nil {
		return func(ctx context.Context, m *devices.Message) (string, error) { return c.Template.Render(ctx, m, nil) }
	}
	return query.RenderAs(c.Template, f, c.Format != "")
}

// Kind returns the transform kind.
func Kind() devices.Kind {
	return devices.ProcessorKind("transform", "Rewrites a message's body with jq or a template, or changes fields of HL7, and sets its metadata.",
		Config{},
		func(c Config, _ devices.Env) (devices.Processor, error) {
			assignments, _ := c.assignments()
			return transform{c, c.metaNames(), c.renderer(), assignments}, nil
		})
}

type transform struct {
	Config
	// names are sorted, so that the same message always fails for the same reason.
	names       []string
	render      query.Renderer
	assignments []assignment
}

func (t transform) Process(ctx context.Context, m *devices.Message) devices.Result {
	meta, err := t.metadata(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	if t.assignments != nil {
		body, charset, err := t.editHL7(ctx, m)
		if err != nil {
			return devices.Fail(err)
		}
		m.Meta = meta
		m.SetBody(body)
		formats.KeepCharset(m, charset)
		return devices.Pass()
	}
	if t.JQ == nil && t.Template == nil {
		m.Meta = meta
		return devices.Pass()
	}
	body, err := t.body(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	m.Meta = meta
	formats.SetText(m, []byte(body))
	return devices.Pass()
}

func (t transform) body(ctx context.Context, m *devices.Message) (string, error) {
	if t.Template != nil {
		return t.render(ctx, m)
	}
	value, ok, err := t.JQ.Value(ctx, m)
	if err == nil && !ok {
		err = devices.Permanent(errors.New("jq gave null or nothing, which cannot be a body; to drop a message, use a filter"))
	}
	return value.Data, err
}

// metadata returns the message's new metadata. It does not change the message's
// map.
func (t transform) metadata(ctx context.Context, m *devices.Message) (devices.Metadata, error) {
	if len(t.names) == 0 {
		return m.Meta, nil
	}
	meta := make(devices.Metadata, len(m.Meta)+len(t.names))
	maps.Copy(meta, m.Meta)
	for _, name := range t.names {
		value, ok, err := t.Meta[name].Value(ctx, m)
		switch {
		case err != nil:
			return nil, fmt.Errorf("meta %s: %w", name, err)
		case ok:
			meta[name] = value
		default:
			delete(meta, name)
		}
	}
	return meta, nil
}
