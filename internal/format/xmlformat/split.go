package xmlformat

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
)

// split yields each outermost element that matches the setting element. A part has the element's
// own text, and also the namespace declarations of the elements around it.
func split(_ context.Context, in format.Input, o format.Options) iter.Seq2[[]byte, error] {
	return format.UntilError(func(yield func([]byte) bool) error {
		m, err := newMatcher(o)
		if err != nil {
			return err
		}
		s := newScanner(in.Text(), o.Depth, o.MaxPart)
		var part []byte
		for {
			token, err := s.next()
			if err != nil {
				return err
			}
			if token == nil {
				return m.checkFound()
			}
			if _, isStart := token.(xml.StartElement); !isStart || !m.matches(s.open) {
				continue
			}
			part, err = s.readElement(part[:0])
			if err != nil {
				return err
			}
			if !yield(part) {
				return nil
			}
		}
	})
}

// readElement appends the element whose start tag was just read, as a document of its own.
func (s *scanner) readElement(out []byte) ([]byte, error) {
	depth := len(s.open)
	name := qualified(s.open[depth-1].written)
	out = append(out, '<')
	out = append(out, name...)
	for i, b := range s.bindings[:s.open[depth-1].outerBindings] {
		isHidden := slices.ContainsFunc(s.bindings[i+1:], func(inner binding) bool { return inner.prefix == b.prefix })
		if !isHidden {
			out = appendBinding(out, b)
		}
	}
	s.recording = true
	for len(s.open) >= depth {
		if _, err := s.next(); err != nil {
			return nil, err
		}
	}
	s.recording = false
	afterName := bytes.TrimPrefix(s.kept(s.decoder.InputOffset())[1:], []byte(name))
	return append(out, afterName...), nil
}

// A matcher finds the elements that the setting element names. A name without a prefix matches in any namespace.
type matcher struct {
	setting string
	steps   []xml.Name
	found   bool
	// previous has the name of the last element at each depth. similar is an element that the setting may mean.
	previous []xml.Name
	similar  openElement
}

func newMatcher(o format.Options) (*matcher, error) {
	m := &matcher{setting: o.Element}
	for step := range strings.SplitSeq(o.Element, "/") {
		prefix, local := cutPrefix(step)
		uri, known := o.Namespaces[prefix]
		if prefix != "" && !known {
			return nil, fmt.Errorf("element has the prefix %q; add it to the channel's namespaces, or leave it out to match any namespace", prefix)
		}
		m.steps = append(m.steps, xml.Name{Space: uri, Local: local})
	}
	return m, nil
}

// matches reports whether the innermost of the open elements is a part.
func (m *matcher) matches(open []openElement) bool {
	innermost := open[max(0, len(open)-len(m.steps)):]
	matches := slices.EqualFunc(innermost, m.steps, func(e openElement, step xml.Name) bool {
		return e.name.Local == step.Local && (step.Space == "" || step.Space == e.name.Space)
	})
	m.found = m.found || matches
	if !m.found {
		m.noteSimilar(open)
	}
	return matches
}

// noteSimilar remembers the first element that has nearly the wanted name, or that repeats the one before it.
func (m *matcher) noteSimilar(open []openElement) {
	depth := len(open) - 1
	e := open[depth]
	repeats := depth < len(m.previous) && m.previous[depth] == e.name
	m.previous = append(m.previous[:depth], e.name)
	nearlyMatches := len(m.steps) == 1 && strings.EqualFold(e.name.Local, m.steps[0].Local)
	if m.similar.line == 0 && (repeats || nearlyMatches) {
		m.similar = e
	}
}

// checkFound refuses a document without parts if it has other elements that look like parts.
// A wrong setting would otherwise drop every file as empty.
func (m *matcher) checkFound() error {
	if m.found || m.similar.line == 0 {
		return nil
	}
	return format.ErrorAt(m.similar.line, "there is no element %q, but there is %.64q in the namespace %.100q; correct the setting element",
		m.setting, m.similar.name.Local, m.similar.name.Space)
}
