package hl7

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/sluice-engine/sluice/internal/format"
)

// namesFile has a line for each of the common segments and their fields: the path, a space and the name.
//
//go:embed names.txt
var namesFile string

var names = sync.OnceValue(func() map[string]string {
	byPath := map[string]string{}
	for line := range strings.Lines(namesFile) {
		path, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		byPath[path] = name
	}
	return byPath
})

func segmentTitle(name string) string { return names()[name] }

// Outline returns the message by segment and field.
func (m *Message) Outline() (sections []format.Section) {
	counts := map[string]int{}
	for _, s := range m.segments {
		counts[s.name]++
		whole := Path{Segment: s.name, nth: counts[s.name]}
		if !isSegmentName(s.name) {
			sections = append(sections, format.Section{Title: "Not a segment", Fields: []format.Field{{Value: m.shown(s.text, whole)}}})
			continue
		}
		section := format.Section{Path: whole.String(), Title: segmentTitle(s.name)}
		for p, raw := range m.fields(s, whole.nth) {
			name := names()[Path{Segment: s.name, at: p.at}.String()]
			field := format.Field{Path: p.String(), Name: name, Value: m.visible(raw, p)}
			if !p.isDelimiters() && m.hasParts(raw, repeatLevel) {
				for p, raw := range m.components(p, raw) {
					field.Parts = append(field.Parts, format.Field{Path: p.String(), Value: m.shown(raw, p)})
				}
			}
			section.Fields = append(section.Fields, field)
		}
		sections = append(sections, section)
	}
	return sections
}

// Print returns a line for each segment.
func (m *Message) Print() (spans []format.Span) {
	for i, s := range m.segments {
		name := m.shown(s.name, Path{})
		if i > 0 {
			name = "\n" + name
		}
		spans = append(spans, format.Span{Class: "key", Text: name}, format.Span{Text: m.shown(s.text[len(s.name):], Path{})})
	}
	return spans
}
