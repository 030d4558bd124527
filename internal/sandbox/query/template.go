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
	// literals are the texts around the placeholders, so there is one more of them.
	literals     []string
	placeholders []*expression
}

// Template compiles the source as text with {{ jq }} placeholders.
func (s *Source) Template(limits Limits) (devices.Template, error) {
	t := &template{source: s.String()}
	start := 0
	for i := 0; i < len(s.text); {
		if !s.authorWrote(i, "{{") {
			i++
			continue
		}
		program, end := s.scanProgram(i+2, true)
		if end == len(s.text) {
			return nil, &SourceError{errors.New(`a {{ is never closed: end it with }}, or write {{ "{{" }} for the braces themselves`), i}
		}
		e, err := s.Scope.compile(strings.TrimSpace(program), s.language(), limits)
		if err != nil {
			if _, hasOffset := errors.AsType[*SourceError](err); hasOffset {
				leadingSpace := strings.Index(program, strings.TrimSpace(program))
				err = s.mapErrorOffset(err, i+2+leadingSpace)
			} else {
				err = &SourceError{err, i}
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
	return t.render(ctx, m, func(_ int, earlier []string, value devices.Value) (string, error) {
		if escape == nil {
			return value.Data, nil
		}
		before := strings.Join(earlier, "")
		if devices.Size(len(before)+len(value.Data)) > maxEscaped {
			return "", limitExceeded("it makes the text longer than the limit of %s", units.FormatSize(maxEscaped))
		}
		return escape(before, value.Data)
	})
}

// An inserter returns the text for the value of the placeholder with an index. earlier is all that comes before it.
type inserter func(index int, earlier []string, value devices.Value) (string, error)

func (t *template) render(ctx context.Context, m *devices.Message, insert inserter) (string, error) {
	if len(t.placeholders) == 0 {
		return t.source, nil
	}
	pieces := make([]string, 0, 2*len(t.literals))
	for i, e := range t.placeholders {
		pieces = append(pieces, t.literals[i])
		value, err := placeholderValue(ctx, e, m)
		var text string
		if err == nil {
			text, err = insert(i, pieces, value)
			err = devices.Permanent(err)
		}
		if err != nil {
			m.ProgramFailed = true
			return "", fmt.Errorf("{{ %s }}: %w", e.source, err)
		}
		pieces = append(pieces, text)
	}
	return strings.Join(append(pieces, t.literals[len(t.placeholders)]), ""), nil
}

// maxEscaped limits the length of the text up to the end of an escaped value.
// Escaped values are parts of URLs, paths and names, which are never that long.
const maxEscaped = devices.MB

func placeholderValue(ctx context.Context, e *expression, m *devices.Message) (devices.Value, error) {
	value, ok, err := e.Value(ctx, m)
	if err == nil && !ok {
		err = e.explain(m, `it gave null or nothing; if that is expected, add a default such as // ""`)
	}
	return value, err
}

func (t *template) Literals() []string { return append([]string(nil), t.literals...) }

func (t *template) String() string { return t.source }
