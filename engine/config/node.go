package config

import (
	"strconv"

	"go.yaml.in/yaml/v4"
)

// maxAliased limits how many nodes aliases may add to a file. A long scalar
// counts as one more node for every bytesPerNode bytes.
const (
	maxAliased   = 50_000
	bytesPerNode = 64
)

// checkAliases reports whether the aliases under root are free of cycles and within
// maxAliased. All other code that walks the tree relies on this check.
func (d *document) checkAliases(root *yaml.Node) bool {
	// An anchor comes before its aliases, so an anchor that has no size yet contains the alias.
	sizes := map[*yaml.Node]int{}
	added := 0
	var measure func(n *yaml.Node) (int, bool)
	measure = func(n *yaml.Node) (int, bool) {
		if n.Kind == yaml.AliasNode {
			size, known := sizes[n.Alias]
			added += size
			switch {
			case !known:
				d.findings.report(n, nil, "an alias cannot be used inside its own anchor")
			case added > maxAliased:
				d.findings.report(n, nil, "aliases repeat more than %d values in this file; use fewer, or nest them less", maxAliased)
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

// emptyMapping is used as the root of an empty file.
func emptyMapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1} }

// resolve returns the node that an alias refers to, or n itself if it is not an alias.
func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func hasUnknownTag(n *yaml.Node) bool {
	isTagged := n.Style&yaml.TaggedStyle != 0
	return n.Tag == "!" || (isTagged && !isOneOf(n.Tag, "!!str !!int !!float !!bool !!null !!map !!seq"))
}

// eachNode visits n and every node below it. It does not follow aliases.
func eachNode(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		eachNode(child, visit)
	}
}

// isBraces reports whether n is the nested mapping that YAML parses an unquoted {{ x }} into.
func isBraces(n *yaml.Node) bool {
	return n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Kind == yaml.MappingNode && isNull(n.Content[1])
}

// An entry is a key and its value, with aliases resolved.
type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, then those that << adds. It reports
// keys that are repeated or are not text.
func (d *document) entries(mapping *yaml.Node) []entry {
	var own, merged []entry
	seen := map[string]*yaml.Node{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key := resolve(mapping.Content[i])
		value := resolve(mapping.Content[i+1])
		first := seen[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			d.findings.report(key, nil, "a key must be text; if this is a {{ }} template, put the whole value in single quotes")
			continue
		case first != nil:
			d.findings.report(key, nil, "the key %s is already set on line %d", quoteKey(key.Value), first.Line)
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

func (d *document) merge(value *yaml.Node) (merged []entry) {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range sources {
		if resolve(source).Kind == yaml.MappingNode {
			merged = append(merged, d.entries(resolve(source))...)
		} else {
			d.findings.report(source, nil, "<< merges a mapping, or a list of mappings")
		}
	}
	return merged
}

// find returns the entry of a mapping that has the given key.
func (d *document) find(mapping *yaml.Node, key string) (entry, bool) {
	if d.entriesByKey[mapping] == nil {
		d.entriesByKey[mapping] = map[string]entry{}
		for _, e := range d.entries(mapping) {
			d.entriesByKey[mapping][e.key.Value] = e
		}
	}
	e, ok := d.entriesByKey[mapping][key]
	return e, ok
}

// locate returns the key or list item that p leads to from n. If the file does not
// have it, locate returns the nearest parent that the file has.
func (d *document) locate(n *yaml.Node, p path) *yaml.Node {
	at := n
	for _, step := range p {
		i, err := strconv.Atoi(step)
		if n.Kind == yaml.SequenceNode && err == nil && 0 <= i && i < len(n.Content) {
			at = n.Content[i]
			n = resolve(n.Content[i])
			continue
		}
		if n.Kind != yaml.MappingNode {
			break
		}
		e, ok := d.find(n, step)
		if !ok {
			break
		}
		at = e.key
		n = e.value
	}
	return at
}
