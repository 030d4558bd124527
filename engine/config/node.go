package config

import (
	"strconv"

	"go.yaml.in/yaml/v4"
)

// maxAliased caps what aliases may add to a file, in nodes. A long scalar
// counts as one more for every bytesPerNode.
const (
	maxAliased   = 50_000
	bytesPerNode = 64
)

// boundAliases reports whether following every alias under root ends, and soon.
// All else that walks the tree relies on it.
func (d *decoder) boundAliases(root *yaml.Node) bool {
	// An anchor comes before its aliases, so one that has no size yet encloses the alias.
	sizes, added := map[*yaml.Node]int{}, 0
	var measure func(n *yaml.Node) (int, bool)
	measure = func(n *yaml.Node) (int, bool) {
		if n.Kind == yaml.AliasNode {
			size, known := sizes[n.Alias]
			added += size
			switch {
			case !known:
				d.report(n, nil, "an alias cannot stand inside its own anchor")
			case added > maxAliased:
				d.report(n, nil, "aliases repeat more than %d values in this file; use fewer, or nest them less", maxAliased)
			}
			return size, known && added <= maxAliased
		}
		total := 1 + len(n.Value)/bytesPerNode
		for _, child := range n.Content {
			size, ok := measure(child)
			if !ok {
				return 0, false
			}
			total += size
		}
		if n.Anchor != "" {
			sizes[n] = total
		}
		return total, true
	}
	_, ok := measure(root)
	return ok
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// isBraces reports whether n is what YAML makes of an unquoted {{ x }}.
func isBraces(n *yaml.Node) bool {
	return n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Kind == yaml.MappingNode && isNull(n.Content[1])
}

// An entry is a key and its value, with aliases resolved.
type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, then those that << adds. It reports
// keys that are repeated or are not text.
func (d *decoder) entries(mapping *yaml.Node) []entry {
	var own, merged []entry
	seen := map[string]*yaml.Node{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := resolve(mapping.Content[i]), resolve(mapping.Content[i+1])
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.report(key, nil, "a key must be text; if this is a {{ }} template, put the whole value in single quotes")
			continue
		case first != nil:
			d.report(key, nil, "the key %s is already set on line %d", quoteKey(key.Value), first.Line)
			continue
		case key.Tag == "!!merge":
			merged = d.merge(value)
		default:
			own = append(own, entry{key, value})
		}
		seen[key.Value] = key
	}
	for _, e := range merged {
		if seen[e.key.Value] == nil {
			seen[e.key.Value] = e.key
			own = append(own, e)
		}
	}
	return own
}

func (d *decoder) merge(value *yaml.Node) (merged []entry) {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range sources {
		if resolve(source).Kind == yaml.MappingNode {
			merged = append(merged, d.entries(resolve(source))...)
		} else {
			d.report(source, nil, "<< merges a mapping, or a list of mappings")
		}
	}
	return merged
}

func (d *decoder) find(mapping *yaml.Node, key string) (entry, bool) {
	if d.keyed[mapping] == nil {
		d.keyed[mapping] = map[string]entry{}
		for _, e := range d.entries(mapping) {
			d.keyed[mapping][e.key.Value] = e
		}
	}
	e, ok := d.keyed[mapping][key]
	return e, ok
}

// locate returns the key or list item that p leads to from n, or the nearest
// one above it that the file has.
func (d *decoder) locate(n *yaml.Node, p path) *yaml.Node {
	at := n
	for _, step := range p {
		if i, err := strconv.Atoi(step); n.Kind == yaml.SequenceNode && err == nil && 0 <= i && i < len(n.Content) {
			at, n = n.Content[i], resolve(n.Content[i])
			continue
		}
		if n.Kind != yaml.MappingNode {
			break
		}
		e, ok := d.find(n, step)
		if !ok {
			break
		}
		at, n = e.key, e.value
	}
	return at
}
