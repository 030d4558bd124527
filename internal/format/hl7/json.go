package hl7

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// nameKey is the key of a segment's name in JSON. Every other key is a path.
const nameKey = "segment"

// JSON returns an array with an object for each segment. An object has the path of each component that is not empty.
func (m *Message) JSON() ([]any, error) {
	all := make([]any, len(m.segments))
	for i, s := range m.segments {
		if !isSegmentName(s.name) {
			return nil, fmt.Errorf("segment %d does not begin with a name of three capitals or digits", i+1)
		}
		object := jsonvalue.Object{{Name: nameKey, Value: s.name}}
		for field, raw := range m.fields(s, 0) {
			for p, raw := range m.components(field, raw) {
				text, err := m.value(raw, p)
				if err != nil {
					return nil, err
				}
				object = append(object, jsonvalue.Member{Name: p.String(), Value: text})
			}
		}
		all[i] = object
	}
	return all, nil
}

// Build is the reverse of [Message.JSON]. A key may be any path within its segment. The result is UTF-8.
func Build(value any) ([]byte, error) {
	list, _ := jsonvalue.Unordered(value).([]any)
	if len(list) == 0 || len(list) > maxSegments {
		return nil, errors.New(`HL7 needs an array with an object for each segment, such as [{"MSH-9.1": "ADT"}, {"PID-3.1": "123"}]`)
	}
	header, _ := list[0].(map[string]any)
	header = maps.Clone(header)
	separator, _ := header["MSH-1"].(string)
	others, _ := header["MSH-2"].(string)
	m, err := ParseText("MSH" + cmp.Or(separator, "|") + cmp.Or(others, `^~\&`) + "\r")
	if err != nil || len(m.segments) != 1 || m.raw(0, MustPath("MSH-3")) != "" {
		return nil, errors.New("MSH-1 and MSH-2 are not valid delimiters")
	}
	if name, _ := segmentNameOf(header); name != "MSH" {
		return nil, errors.New("the first segment must be MSH")
	}
	delete(header, "MSH-1")
	delete(header, "MSH-2")
	e := m.Edit()
	if err := e.fill(e.last, "MSH", header); err != nil {
		return nil, err
	}
	for i, item := range list[1:] {
		if err := e.Add(Path{}, item); err != nil {
			return nil, fmt.Errorf("segment %d: %w", i+2, err)
		}
	}
	return e.Bytes()
}

// segmentNameOf returns the name that an object has, or else the one in its first path.
func segmentNameOf(object map[string]any) (string, error) {
	name, isNamed := object[nameKey].(string)
	if !isNamed && len(object) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(object)))
		name = first[:min(len(first), 3)]
	}
	if !isSegmentName(name) {
		return "", errors.New(`a segment is an object whose keys are paths, such as {"NTE-3": "text"}`)
	}
	return name, nil
}

// Add adds segments after the last match of a path, or at the end for the zero path.
// A segment is an object of paths, or the text of a whole segment.
func (e *Editor) Add(after Path, segments ...any) error {
	previous := e.last
	if after.Segment != "" {
		found := e.named(after)
		if len(found) == 0 || after.depth() > 0 {
			return fmt.Errorf("there is no segment %s to add after", after)
		}
		previous = found[len(found)-1]
	}
	for _, segment := range segments {
		if err := e.addAfter(previous, segment); err != nil {
			return err
		}
	}
	return nil
}

func (e *Editor) addAfter(previous *editedSegment, segment any) error {
	if text, isText := segment.(string); isText {
		name, _, _ := strings.Cut(text, e.m.levels[fieldLevel])
		raw, err := e.m.encode(text)
		if !isSegmentName(name) || isHeader(name) || strings.ContainsAny(text, "\r\n") {
			return errors.New("the text is not one segment, or is a header")
		}
		e.insert(name, previous).text = raw
		return err
	}
	object, _ := segment.(map[string]any)
	name, err := segmentNameOf(object)
	if err == nil && isHeader(name) {
		err = fmt.Errorf("a message cannot have a further %s", name)
	}
	if err != nil {
		return err
	}
	return e.fill(e.insert(name, previous), name, object)
}

// fill sets the values of a new segment.
func (e *Editor) fill(s *editedSegment, name string, object map[string]any) error {
	given := map[[levelCount]int]string{}
	var paths []Path
	for key := range object {
		if key == nameKey {
			continue
		}
		p, err := ParseTarget(key)
		if err == nil && (p.Segment != name || p.nth != 0 || p.depth() == 0 || p.hasEvery()) {
			err = fmt.Errorf("%.40q is not a value of one %s segment", key, name)
		}
		if err != nil {
			return err
		}
		if p.depth() > componentLevel {
			p.at[repeatLevel] = max(p.at[repeatLevel], 1)
		}
		if other, taken := given[p.at]; taken {
			return overlapError(min(key, other), max(key, other))
		}
		given[p.at] = key
		paths = append(paths, p)
	}
	slices.SortFunc(paths, Path.Compare)
	for _, p := range paths {
		for wider := p; wider.depth() > 1; {
			wider = wider.with(wider.depth()-1, 0)
			if other, taken := given[wider.at]; taken {
				return overlapError(other, given[p.at])
			}
		}
		value := object[given[p.at]]
		targets, err := e.find(&s.node, p, fieldLevel, value != nil && value != "")
		if err == nil {
			err = e.assignAll(targets, p, value)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
	}
	return nil
}

func overlapError(a, b string) error {
	return fmt.Errorf("%s and %s overlap; give only one of them", a, b)
}
