package hl7

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// maxPieces bounds the memory of one edit. A short path can ask for many empty fields.
const maxPieces = 2_000_000

// A node is a segment or a piece of one. It keeps its text until a path leads through it.
type node struct {
	text      string
	pieces    []*node
	isRemoved bool
}

// An editedSegment has the segments that were added after it.
type editedSegment struct {
	node
	end       string
	followers []*editedSegment
}

// An Editor makes a changed copy of a message. Its paths count the segments as they were, and then those that were added.
type Editor struct {
	m        *Message
	segments []editedSegment
	added    map[string][]*editedSegment
	// last is the segment after which one of a new name is added.
	last   *editedSegment
	pieces int
}

// Edit returns an editor of the message.
func (m *Message) Edit() *Editor {
	e := &Editor{m: m, segments: make([]editedSegment, len(m.segments)), added: map[string][]*editedSegment{}}
	for i, s := range m.segments {
		e.segments[i] = editedSegment{node: node{text: s.text}, end: s.end}
	}
	e.last = &e.segments[len(e.segments)-1]
	return e
}

// named returns the segments that a path names.
func (e *Editor) named(p Path) (found []*editedSegment) {
	original := e.m.byName[p.Segment]
	for _, index := range pick(original, p.nth) {
		found = append(found, &e.segments[index])
	}
	switch {
	case p.nth == every:
		return append(found, e.added[p.Segment]...)
	case found == nil:
		return pick(e.added[p.Segment], max(p.nth, 1)-len(original))
	}
	return found
}

// Set changes the value at a path. The value is nil to clear it, a string or a number, an array of repeats,
// or an object of components by number. With [*], an array has an entry for each match.
// A path without a field removes its segments, and takes only nil.
func (e *Editor) Set(p Path, value any) error {
	err := e.set(p, value)
	if err != nil {
		return fmt.Errorf("%s: %w", p, err)
	}
	return nil
}

func (e *Editor) set(p Path, value any) error {
	segments := e.named(p)
	isEmpty := value == nil || value == ""
	if p.depth() == 0 {
		if value != nil {
			return errors.New("a segment can only be removed, with null; set its fields")
		}
		for _, s := range segments {
			s.isRemoved = true
		}
		return nil
	}
	if len(segments) == 0 && p.nth != every && !isEmpty {
		count := e.m.Count(p.Segment) + len(e.added[p.Segment])
		if max(p.nth, 1) > count+1 {
			return fmt.Errorf("the message has only %d %s segments", count, p.Segment)
		}
		after := e.last
		if count > 0 {
			after = e.named(Path{Segment: p.Segment, nth: count})[0]
		}
		segments = append(segments, e.insert(p.Segment, after))
	}
	var targets []*node
	for _, s := range segments {
		found, err := e.find(&s.node, p, fieldLevel, !isEmpty)
		if err != nil {
			return err
		}
		targets = append(targets, found...)
	}
	return e.assignAll(targets, p, value)
}

// Remove is [Editor.Set] with nil, but a repeat leaves no empty one behind.
func (e *Editor) Remove(p Path) error {
	if p.depth() != repeatLevel+1 {
		return e.Set(p, nil)
	}
	for _, s := range e.named(p) {
		repeats, err := e.find(&s.node, p, fieldLevel, false)
		if err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
		for _, repeat := range repeats {
			repeat.isRemoved = true
		}
	}
	return nil
}

// Field returns the bytes of a field that has a value, as [Editor.Set] would write them.
func (m *Message) Field(value any) (string, error) {
	var field node
	if err := m.Edit().assign(&field, repeatLevel, value); err != nil {
		return "", err
	}
	w := writer{delimiters: m.delimiters}
	w.writeNode(&field, repeatLevel)
	return string(w.out), nil
}

func (e *Editor) assignAll(targets []*node, p Path, value any) error {
	each, isList := value.([]any)
	hasEach := isList && p.hasEvery()
	if hasEach && len(each) != len(targets) {
		return fmt.Errorf("it has %d matches, but the array has %d values", len(targets), len(each))
	}
	for i, target := range targets {
		if hasEach {
			value = each[i]
		}
		if err := e.assign(target, p.depth(), value); err != nil {
			return err
		}
	}
	return nil
}

// find returns the nodes at a path, from a level on. With create it adds the pieces that are missing.
func (e *Editor) find(n *node, p Path, level int, create bool) (found []*node, err error) {
	if level == p.depth() {
		return []*node{n}, nil
	}
	if p.at[level] != every {
		next, err := e.piece(n, level, p.position(level), create)
		if next == nil {
			return nil, err
		}
		return e.find(next, p, level+1, create)
	}
	if n.pieces == nil && n.text == "" {
		return nil, nil
	}
	if err := e.divide(n, level); err != nil {
		return nil, err
	}
	for _, repeat := range n.pieces {
		more, err := e.find(repeat, p, level+1, create)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func (e *Editor) divide(n *node, level int) error {
	if n.pieces != nil {
		return nil
	}
	if separator := e.m.levels[level]; separator != "" {
		if err := e.count(strings.Count(n.text, separator)); err != nil {
			return err
		}
	}
	for _, text := range e.m.pieces(n.text, level) {
		n.pieces = append(n.pieces, &node{text: text})
	}
	return nil
}

func (e *Editor) count(pieces int) error {
	e.pieces += pieces
	if e.pieces > maxPieces {
		return fmt.Errorf("the change involves more than %d values", maxPieces)
	}
	return nil
}

// piece returns the piece at a position. It returns nil if that is missing, unless create is set.
func (e *Editor) piece(n *node, level, position int, create bool) (*node, error) {
	if err := e.divide(n, level); err != nil {
		return nil, err
	}
	missing := position + 1 - len(n.pieces)
	switch {
	case missing <= 0:
	case !create:
		return nil, nil
	case e.m.levels[level] == "":
		return nil, errors.New("MSH-2 declares no delimiter for subcomponents")
	default:
		if err := e.count(missing); err != nil {
			return nil, err
		}
		for range missing {
			n.pieces = append(n.pieces, new(node))
		}
	}
	return n.pieces[position], nil
}

// assign replaces a node, whose own pieces would be at a level.
func (e *Editor) assign(n *node, level int, value any) error {
	*n = node{}
	switch value := value.(type) {
	case nil:
		return nil
	case jsonvalue.Object:
		return e.assign(n, level, jsonvalue.Unordered(value))
	case []any:
		if level != repeatLevel {
			return errors.New("an array gives the repeats of a field, so its path must end at the field")
		}
		for i, repeat := range value {
			if err := e.assignPiece(n, level, i, repeat); err != nil {
				return err
			}
		}
		return nil
	case map[string]any:
		return e.assignNumbered(n, level, value)
	}
	text, err := textOf(value)
	if err == nil {
		text, err = e.m.encode(text)
	}
	if err == nil {
		n.text, err = e.m.Escape(text)
	}
	return err
}

func (e *Editor) assignPiece(n *node, level, position int, value any) error {
	piece, err := e.piece(n, level, position, true)
	if err != nil {
		return err
	}
	return e.assign(piece, level+1, value)
}

func (e *Editor) assignNumbered(n *node, level int, values map[string]any) error {
	switch level {
	case repeatLevel:
		return e.assignPiece(n, level, 0, values)
	case levelCount:
		return errors.New("a subcomponent has no parts")
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		number, err := strconv.Atoi(key)
		if err != nil || number < 1 || number > maxIndex {
			return fmt.Errorf(`the keys of an object are the numbers of components, as in {"1": "DOE", "2": "JANE"}, and not %.40q`, key)
		}
		if values[key] == nil {
			continue
		}
		if err := e.assignPiece(n, level, number-1, values[key]); err != nil {
			return err
		}
	}
	return nil
}

func textOf(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return value, nil
	case json.Number, int, int64, *big.Int:
		return fmt.Sprint(value), nil
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return "", errors.New("the number is not finite")
		}
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	}
	return "", errors.New(`a value is text or a number; for true and false, HL7 usually has "Y" and "N"`)
}

// insert adds a segment without fields.
func (e *Editor) insert(name string, after *editedSegment) *editedSegment {
	s := &editedSegment{node: node{text: name}}
	after.followers = append(after.followers, s)
	e.added[name] = append(e.added[name], s)
	return s
}
