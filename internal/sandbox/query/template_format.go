package query

import (
	"context"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
)

// unescapedFilter ends a placeholder whose result is inserted as it is, in any format.
const unescapedFilter = "@text"

// A Renderer fills in a template for a message.
type Renderer func(context.Context, *devices.Message) (string, error)

// RenderAs returns a renderer that escapes each value for its position in a text of the format.
// declared is [format.Template.Declared].
func RenderAs(compiled devices.Template, f *format.Format, declared bool) Renderer {
	t := compiled.(*template)
	described := format.Template{Literals: t.literals, Declared: declared}
	for _, e := range t.placeholders {
		described.Placeholders = append(described.Placeholders, describePlaceholder(e))
	}
	escapes := f.Escapes(described)
	insert := func(i int, _ []string, value devices.Value) (string, error) {
		switch {
		case described.Placeholders[i].Last == unescapedFilter:
			return value.Data, nil
		case !utf8.ValidString(value.Data):
			return "", errNotText()
		}
		return escapes[i](value)
	}
	return func(ctx context.Context, m *devices.Message) (string, error) { return t.render(ctx, m, insert) }
}

func describePlaceholder(e *expression) format.Placeholder {
	p := format.Placeholder{Last: lastFilter(e.tree)}
	if e.path != nil && len(e.path.keys) == 0 {
		p.IsBody = e.path.variable == "" || isBodyVariable(e.path.variable)
	}
	for _, t := range summarize(e.tree).terms {
		if name := filterName(t); name != "" {
			p.Filters = append(p.Filters, name)
		}
		if t.Str != nil {
			p.Strings = append(p.Strings, t.Str.Str)
		}
	}
	return p
}

// lastFilter returns the function or the format at the end of a pipeline, or "".
func lastFilter(q *gojq.Query) string {
	switch t := q.Term; {
	case t == nil && q.Op == gojq.OpPipe:
		return lastFilter(q.Right)
	case t == nil, len(t.SuffixList) > 0:
		return ""
	case t.Type == gojq.TermTypeQuery:
		return lastFilter(t.Query)
	}
	return filterName(q.Term)
}

func filterName(t *gojq.Term) string {
	if t.Type == gojq.TermTypeFunc {
		return t.Func.Name
	}
	return t.Format
}
