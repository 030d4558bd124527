package hl7

import (
	"iter"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// A comparer yields the values that differ. Its methods return false as soon as yield does.
type comparer struct {
	before, after *Message
	afterCut      bool
	yield         func(jsonvalue.Difference) bool
}

// Differences yields each value that differs, with its path as one string. afterCut says that after is only the start of a message.
func Differences(before, after *Message, afterCut bool) iter.Seq[jsonvalue.Difference] {
	return func(yield func(jsonvalue.Difference) bool) {
		c := comparer{before, after, afterCut, yield}
		seen := map[string]bool{}
		for _, s := range slices.Concat(before.segments, after.segments) {
			if !seen[s.name] && !c.compareAll(s.name) {
				return
			}
			seen[s.name] = true
		}
	}
}

// compareAll compares the segments with one name. If their number has changed, those that both
// messages end in are left out, so that one new segment does not make all later ones differ.
func (c comparer) compareAll(name string) bool {
	before := c.before.textsOf(name)
	after := c.after.textsOf(name)
	if c.afterCut {
		if c.after.segments[len(c.after.segments)-1].name == name {
			after = after[:len(after)-1]
		}
		before = before[:min(len(before), len(after))]
	}
	shared := 0
	for shared < min(len(before), len(after)) && before[shared] == after[shared] {
		shared++
	}
	for len(before) != len(after) && min(len(before), len(after)) > shared && before[len(before)-1] == after[len(after)-1] {
		before = before[:len(before)-1]
		after = after[:len(after)-1]
	}
	for i := shared; i < max(len(before), len(after)); i++ {
		p := Path{Segment: name, nth: i + 1}
		var more bool
		if i < min(len(before), len(after)) && isSegmentName(name) {
			more = c.compareFields(p, before[i], after[i])
		} else {
			more = c.compareValues(p, at(before, i), at(after, i))
		}
		if !more {
			return false
		}
	}
	return true
}

func (m *Message) textsOf(name string) (texts []string) {
	for _, index := range m.byName[name] {
		texts = append(texts, m.segments[index].text)
	}
	return texts
}

func at(all []string, i int) string {
	if i < len(all) {
		return all[i]
	}
	return ""
}

func (c comparer) compareFields(p Path, before, after string) bool {
	beforeFields := c.before.pieces(before, fieldLevel)
	afterFields := c.after.pieces(after, fieldLevel)
	for i := 1; i < max(len(beforeFields), len(afterFields)); i++ {
		field := p.with(fieldLevel, i)
		if isHeader(p.Segment) {
			field = p.with(fieldLevel, i+1)
		}
		if !c.compare(field, at(beforeFields, i), at(afterFields, i), repeatLevel) {
			return false
		}
	}
	return true
}

// compare descends for as long as either value has parts.
func (c comparer) compare(p Path, before, after string, level int) bool {
	if p.isDelimiters() || (!c.before.hasParts(before, level) && !c.after.hasParts(after, level)) {
		return c.compareValues(p, before, after)
	}
	beforePieces := c.before.pieces(before, level)
	afterPieces := c.after.pieces(after, level)
	for i := range max(len(beforePieces), len(afterPieces)) {
		if !c.compare(p.with(level, i+1), at(beforePieces, i), at(afterPieces, i), level+1) {
			return false
		}
	}
	return true
}

func (c comparer) compareValues(p Path, before, after string) bool {
	before = c.before.visible(before, p)
	after = c.after.visible(after, p)
	if jsonvalue.TextsMatch(before, after) {
		return true
	}
	orAbsent := func(text string) any {
		if text == "" {
			return jsonvalue.Absent{}
		}
		return text
	}
	label := p.String()
	if !isSegmentName(p.Segment) {
		label = "a line that is no segment"
	} else if p.depth() == repeatLevel+1 && !strings.HasSuffix(label, "]") {
		label += "[1]"
	}
	return c.yield(jsonvalue.Difference{Path: []any{label}, Old: orAbsent(before), New: orAbsent(after)})
}
