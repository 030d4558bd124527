package hl7

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// piece returns the piece of text at a position between separators, counted from 0. Without a separator there is one piece.
func piece(text, separator string, position int) string {
	if separator == "" {
		if position == 0 {
			return text
		}
		return ""
	}
	for range position {
		_, rest, found := strings.Cut(text, separator)
		if !found {
			return ""
		}
		text = rest
	}
	text, _, _ = strings.Cut(text, separator)
	return text
}

func (d delimiters) pieces(text string, level int) []string {
	if d.levels[level] == "" {
		return []string{text}
	}
	return strings.Split(text, d.levels[level])
}

// descend follows a path within text, from a level on.
func (d delimiters) descend(text string, p Path, level int) string {
	for ; level < p.depth(); level++ {
		text = piece(text, d.levels[level], p.position(level))
	}
	return text
}

// raw returns the bytes at a path in the segment with an index.
func (m *Message) raw(index int, p Path) string {
	if p.isDelimiters() && p.at[fieldLevel] == 1 {
		return m.levels[fieldLevel]
	}
	return m.descend(m.segments[index].text, p, fieldLevel)
}

// indexesOf returns the indexes of the segments that a path names.
func (m *Message) indexesOf(p Path) []int { return pick(m.byName[p.Segment], p.nth) }

func pick[T any](all []T, nth int) []T {
	switch {
	case nth == every:
		return all
	case max(nth, 1) > len(all):
		return nil
	}
	return all[max(nth, 1)-1:][:1]
}

// matches yields the bytes of each match of a path.
func (m *Message) matches(p Path) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, index := range m.indexesOf(p) {
			if p.at[repeatLevel] != every {
				if !yield(m.raw(index, p)) {
					return
				}
				continue
			}
			field := piece(m.segments[index].text, m.levels[fieldLevel], p.position(fieldLevel))
			if field == "" {
				continue
			}
			for _, repeat := range m.pieces(field, repeatLevel) {
				if !yield(m.descend(repeat, p, componentLevel)) {
					return
				}
			}
		}
	}
}

// value returns the text of a match. A whole segment keeps its escape sequences.
func (m *Message) value(raw string, p Path) (string, error) {
	if p.depth() > 0 && !p.isDelimiters() {
		raw = m.unescape(raw)
	}
	text, err := m.decode(raw)
	if err != nil {
		return "", fmt.Errorf("%s cannot be read: %w", p, err)
	}
	return text, nil
}

// Text returns the first match of a path, or "". It is for texts that people read, so it shows bytes that are not text as \xNN.
func (m *Message) Text(p Path) string {
	for raw := range m.matches(p) {
		return m.shown(raw, p)
	}
	return ""
}

// Visible is [Message.Text] for a comparison, with an entry for each match. It shows which delimiters are only text.
func (m *Message) Visible(p Path) any {
	value, _ := m.collect(p, func(raw string) (any, error) { return m.visible(raw, p), nil })
	return value
}

// visible keeps the escape sequences in a field that would otherwise look like its components and repeats.
func (m *Message) visible(raw string, p Path) string {
	if m.escape != "" && p.depth() > 0 && p.depth() <= componentLevel && !p.isDelimiters() {
		pieces := strings.Split(raw, m.escape)
		for i := 1; i < len(pieces)-1; i += 2 {
			if pieces[i] == "S" || pieces[i] == "R" {
				pieces[i] = "E" + m.escape + pieces[i] + m.escape + "E"
			}
		}
		raw = strings.Join(pieces, m.escape)
	}
	return m.shown(raw, p)
}

func (m *Message) shown(raw string, p Path) string {
	text, err := m.value(raw, p)
	if err == nil {
		return text
	}
	var out strings.Builder
	if p.depth() > 0 {
		raw = m.unescape(raw)
	}
	for i := range len(raw) {
		if isASCII(raw[i : i+1]) {
			out.WriteByte(raw[i])
		} else {
			fmt.Fprintf(&out, `\x%02X`, raw[i])
		}
	}
	return out.String()
}

// Get returns the text at a path, or nil if it is absent or empty. With [*] it returns a []any with an entry for each match.
func (m *Message) Get(p Path) (any, error) {
	return m.collect(p, func(raw string) (any, error) { return m.value(raw, p) })
}

// Structure is like [Message.Get], but keeps the parts of a value apart, in the form that [Editor.Set] takes.
func (m *Message) Structure(p Path) (any, error) {
	if p.depth() == 0 || p.isDelimiters() {
		return m.Get(p)
	}
	return m.collect(p, func(raw string) (any, error) { return m.structure(raw, p, p.depth()) })
}

func (m *Message) collect(p Path, convert func(raw string) (any, error)) (_ any, err error) {
	all := []any{}
	for raw := range m.matches(p) {
		var value any
		if raw != "" {
			if value, err = convert(raw); err != nil {
				return nil, err
			}
		}
		all = append(all, value)
	}
	switch {
	case p.hasEvery():
		return all, nil
	case len(all) == 0:
		return nil, nil
	}
	return all[0], nil
}

// structure returns an array for repeats, an object by number for components and subcomponents, and a string for a plain value.
func (m *Message) structure(raw string, p Path, level int) (_ any, err error) {
	if !m.hasParts(raw, level) {
		return m.value(raw, p)
	}
	pieces := m.pieces(raw, level)
	values := make([]any, len(pieces))
	numbered := map[string]any{}
	for i, piece := range pieces {
		if values[i], err = m.structure(piece, p, level+1); err != nil {
			return nil, err
		}
		if piece != "" {
			numbered[strconv.Itoa(i+1)] = values[i]
		}
	}
	switch {
	case level > repeatLevel:
		return numbered, nil
	case len(values) == 1:
		return values[0], nil
	}
	return values, nil
}

// hasParts reports whether text has a delimiter of a level, or of one below it.
func (d delimiters) hasParts(text string, level int) bool {
	for _, separator := range d.levels[level:] {
		if separator != "" && strings.Contains(text, separator) {
			return true
		}
	}
	return false
}

// fields yields the path and the bytes of each field of a segment that is not empty.
func (m *Message) fields(s segment, nth int) iter.Seq2[Path, string] {
	return func(yield func(Path, string) bool) {
		p := Path{Segment: s.name, nth: nth}
		number := 0
		for raw := range strings.SplitSeq(s.text, m.levels[fieldLevel]) {
			if number == 0 && isHeader(s.name) {
				number = 1
				raw = m.levels[fieldLevel]
			}
			if number > 0 && raw != "" && !yield(p.with(fieldLevel, number), raw) {
				return
			}
			number++
		}
	}
}

// components yields each component of a field that is not empty. It yields the subcomponents of one that has them.
func (m *Message) components(field Path, raw string) iter.Seq2[Path, string] {
	return func(yield func(Path, string) bool) {
		if field.isDelimiters() {
			yield(field, raw)
		} else {
			m.walk(field, raw, repeatLevel, yield)
		}
	}
}

func (m *Message) walk(p Path, raw string, level int, yield func(Path, string) bool) bool {
	if level > componentLevel && !m.hasParts(raw, level) {
		return raw == "" || yield(p, raw)
	}
	for i, piece := range m.pieces(raw, level) {
		if !m.walk(p.with(level, i+1), piece, level+1, yield) {
			return false
		}
	}
	return true
}
