package query

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

type template struct {
	source string
	// literals surround the placeholders, and so are one more.
	literals     []string
	placeholders []*expression
}

// Template compiles the source as text with {{ jq }} placeholders.
func (s *Source) Template(limits Limits) (devices.Template, error) {
	t := &template{source: s.String()}
	start := 0
	for i := 0; i < len(s.text); {
		if !s.wrote(i, "{{") {
			i++
			continue
		}
		program, end := s.scanProgram(i+2, true)
		if end == len(s.text) {
			return nil, &Mistake{errors.New(`a {{ is never closed: end it with }}, or write {{ "{{" }} for the braces themselves`), i}
		}
		e, err := compile(strings.TrimSpace(program), s.language(), limits)
		if err != nil {
			if _, placed := errors.AsType[*Mistake](err); placed {
				err = s.place(err, i+2+strings.Index(program, strings.TrimSpace(program)))
			} else {
				err = &Mistake{err, i}
			}
			return nil, fmt.Errorf("in placeholder %d: %w", len(t.placeholders)+1, err)
		}
		t.literals = append(t.literals, t.source[start:i])
		t.placeholders = append(t.placeholders, e)
		i = end + 2
		start = i
	}
	t.literals = append(t.literals, t.source[start:])
	return t, nil
}

func (t *template) Render(ctx context.Context, m *devices.Message, escape devices.Escape) (string, error) {
	if len(t.placeholders) == 0 {
		return t.source, nil
	}
	pieces := make([]string, 0, 2*len(t.literals))
	for i, e := range t.placeholders {
		pieces = append(pieces, t.literals[i])
		text, err := fill(ctx, e, m, pieces, escape)
		if err != nil {
			return "", fmt.Errorf("{{ %s }}: %w", e.source, err)
		}
		pieces = append(pieces, text)
	}
	return strings.Join(append(pieces, t.literals[len(t.placeholders)]), ""), nil
}

// maxEscaped is the most text that may lead up to the end of an escaped value. Those are parts of URLs, paths and names.
const maxEscaped = devices.MB

func fill(ctx context.Context, e *expression, m *devices.Message, earlier []string, escape devices.Escape) (string, error) {
	value, ok, err := e.Value(ctx, m)
	switch {
	case err != nil:
		return "", err
	case !ok:
		return "", e.explain(m, `it gave null or nothing; if that is expected, add a default such as // ""`)
	case escape == nil:
		return value.Data, nil
	}
	before := strings.Join(earlier, "")
	if devices.Size(len(before)+len(value.Data)) > maxEscaped {
		return "", metLimit("it makes the text longer than the limit of %s", units.FormatSize(maxEscaped))
	}
	text, err := escape(before, value.Data)
	return text, devices.Permanent(err)
}

func (t *template) Literals() []string { return append([]string(nil), t.literals...) }

func (t *template) String() string { return t.source }
