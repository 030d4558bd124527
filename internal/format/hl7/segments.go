package hl7

import (
	"fmt"
	"slices"
	"strings"
)

// Segments returns an object for each segment with a name, or for every segment if the name is *.
// An object has the text of each field and component by its path, and the segments that belong to it by their name.
func (m *Message) Segments(name string) ([]any, error) {
	found := []any{}
	var g grouper
	counts := map[string]int{}
	// The segments of a group are read only if they, or the segment that they belong to, are wanted.
	isWanted := func(own string) bool { return name == "*" || own == name || slices.Contains(members[name], own) }
	for _, s := range m.segments {
		counts[s.name]++
		object := map[string]any{}
		if isWanted(s.name) || s.name == "NTE" || (s.name == "PID" && name == "OBR") {
			if err := m.describe(object, s, counts[s.name]); err != nil {
				return nil, err
			}
		}
		g.add(s.name, object)
		if name == "*" || s.name == name {
			found = append(found, object)
		}
	}
	return found, nil
}

func (m *Message) describe(object map[string]any, s segment, nth int) (err error) {
	object[nameKey] = strings.ToValidUTF8(s.name, "")
	object["path"] = fmt.Sprintf("%s[%d]", object[nameKey], nth)
	for field, raw := range m.fields(s, 0) {
		if object[field.String()], err = m.value(raw, field); err != nil {
			return err
		}
		for p, raw := range m.components(field, raw) {
			if object[p.String()], err = m.value(raw, p); err != nil {
				return err
			}
			if p.depth() == subcomponentLevel {
				object[p.with(subcomponentLevel, 1).String()] = object[p.String()]
			}
			component := p.with(subcomponentLevel, 0)
			for _, whole := range []Path{component, component.with(componentLevel, 0)} {
				if object[whole.String()] == nil {
					object[whole.String()], _ = m.value(m.descend(s.text, whole, fieldLevel), whole) // its field was read
				}
			}
		}
	}
	return nil
}

// CheckKey refuses a path that is spelled as no key of a segment's object is.
func CheckKey(key string) error {
	p, err := ParsePath(key)
	if isValue := err == nil && p.depth() > 0; !isValue {
		return nil
	}
	p.nth = 0
	p.at[repeatLevel] = max(p.at[repeatLevel], 0)
	if p.String() != key {
		return fmt.Errorf("a segment's object has no key %q; write %q, or read the path with hl7()", key, p)
	}
	return nil
}

// members has the segments, other than NTE, that may belong to a segment.
var members = map[string][]string{"OBR": {"OBX", "SPM"}, "SPM": {"OBX"}}

// A grouper gives each segment those that belong to it, as they come.
type grouper struct {
	// patient, order and specimen are the current PID, OBR and SPM. noted is what an NTE belongs to.
	patient, order, specimen, noted map[string]any
	previous                        string
}

func (g *grouper) add(name string, object map[string]any) {
	attach := func(to map[string]any) {
		if to != nil {
			to[name] = append(to[name].([]any), object)
		}
	}
	if name != "NTE" {
		object["NTE"] = []any{}
	}
	for _, member := range members[name] {
		object[member] = []any{}
	}
	if name == "NTE" {
		attach(g.noted)
		return
	}
	if strings.HasPrefix(name, "Z") || slices.Contains([]string{"PRT", "TCD", "SID", "TQ1", "TQ2"}, name) {
		return // these can come between a segment and its notes
	}
	switch name {
	case "OBR":
		g.order, g.specimen = object, nil
		if g.patient != nil {
			object["PID"] = g.patient
		}
	case "SPM":
		attach(g.order)
		g.specimen = object
	case "OBX":
		attach(g.order)
		attach(g.specimen)
	case "ORC":
		// In some lab messages the ORC follows its OBR. Otherwise it begins the next order.
		if g.previous == "OBR" {
			g.previous = name
			return
		}
		g.order, g.specimen = nil, nil
	case "PID":
		*g = grouper{patient: object}
	case "MSH":
		*g = grouper{}
	}
	g.noted = object
	g.previous = name
}
