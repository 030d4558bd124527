package xmlformat

import (
	"cmp"
	"encoding/xml"
	"strings"
)

// A place is a node as XPath sees it: a node of the tree, or one of an element's attributes.
type place struct {
	node *node
	// attribute counts from 1. It is 0 for the node itself.
	attribute int
}

func (at place) isAttribute() bool { return at.attribute > 0 }

func (at place) kind() nodeKind {
	if at.isAttribute() {
		return attributeNode
	}
	return at.node.kind
}

func (at place) name() xml.Name {
	if at.isAttribute() {
		return at.node.attributes[at.attribute-1].Name
	}
	return at.node.name
}

func (at place) text() string {
	switch {
	case at.isAttribute():
		return at.node.attributes[at.attribute-1].Value
	case at.node.first == nil:
		return at.node.text
	}
	var text strings.Builder
	at.node.writeText(&text)
	return text.String()
}

// inDocumentOrder compares two places.
func inDocumentOrder(a, b place) int {
	return cmp.Or(cmp.Compare(a.node.index, b.node.index), cmp.Compare(a.attribute, b.attribute))
}

// An axis visits places, the nearest first, until visit returns false. It reports whether it came to its end.
type axis func(from place, visit func(place) bool) bool

var axes = map[string]axis{
	"self":               func(from place, visit func(place) bool) bool { return visit(from) },
	"parent":             parentAxis,
	"ancestor":           ancestorAxis,
	"ancestor-or-self":   func(from place, visit func(place) bool) bool { return visit(from) && ancestorAxis(from, visit) },
	"attribute":          attributeAxis,
	"child":              childAxis,
	"descendant":         descendantAxis,
	"descendant-or-self": descendantOrSelfAxis,
	"following-sibling":  followingSiblingAxis,
	"preceding-sibling":  precedingSiblingAxis,
	"following":          followingAxis,
	"preceding":          precedingAxis,
}

func parentAxis(from place, visit func(place) bool) bool {
	if from.isAttribute() {
		return visit(place{node: from.node})
	}
	return from.node.parent == nil || visit(place{node: from.node.parent})
}

func ancestorAxis(from place, visit func(place) bool) bool {
	return parentAxis(from, func(parent place) bool { return visit(parent) && ancestorAxis(parent, visit) })
}

func attributeAxis(from place, visit func(place) bool) bool {
	if from.isAttribute() {
		return true
	}
	for i := range from.node.attributes {
		if !visit(place{from.node, i + 1}) {
			return false
		}
	}
	return true
}

func childAxis(from place, visit func(place) bool) bool {
	return from.isAttribute() || visitForwards(from.node.first, visit)
}

func descendantAxis(from place, visit func(place) bool) bool {
	return childAxis(from, func(child place) bool { return descendantOrSelfAxis(child, visit) })
}

func descendantOrSelfAxis(from place, visit func(place) bool) bool {
	return visit(from) && descendantAxis(from, visit)
}

func followingSiblingAxis(from place, visit func(place) bool) bool {
	return from.isAttribute() || visitForwards(from.node.next, visit)
}

func precedingSiblingAxis(from place, visit func(place) bool) bool {
	return from.isAttribute() || visitBackwards(from.node.previous, visit)
}

func followingAxis(from place, visit func(place) bool) bool {
	if from.isAttribute() && !descendantAxis(place{node: from.node}, visit) {
		return false
	}
	after := func(at place) bool {
		return followingSiblingAxis(at, func(sibling place) bool { return descendantOrSelfAxis(sibling, visit) })
	}
	return after(from) && ancestorAxis(from, after)
}

func precedingAxis(from place, visit func(place) bool) bool {
	var subtree func(place) bool
	subtree = func(at place) bool { return visitBackwards(at.node.lastChild(), subtree) && visit(at) }
	before := func(at place) bool { return precedingSiblingAxis(at, subtree) }
	return before(from) && ancestorAxis(from, before)
}

func visitForwards(first *node, visit func(place) bool) bool {
	for n := first; n != nil; n = n.next {
		if !visit(place{node: n}) {
			return false
		}
	}
	return true
}

func visitBackwards(last *node, visit func(place) bool) bool {
	for n := last; n != nil; n = n.previous {
		if !visit(place{node: n}) {
			return false
		}
	}
	return true
}
