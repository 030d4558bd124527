package xmlformat

import (
	"encoding/xml"
	"strings"

	"github.com/antchfx/xpath"
)

// A navigator implements [xpath.NodeNavigator] for a document.
type navigator struct {
	root, at *node
	// attribute is the index of the current attribute of at, or -1.
	attribute int
	done      <-chan struct{}
}

// checkDone panics once the caller's context has ended. The XPath library has no other way to stop.
func (n *navigator) checkDone() {
	select {
	case <-n.done:
		panic("it was interrupted")
	default:
	}
}

func (n *navigator) isAttribute() bool { return n.attribute >= 0 }

func (n *navigator) NodeType() xpath.NodeType {
	if n.isAttribute() {
		return xpath.AttributeNode
	}
	return n.at.kind
}

func (n *navigator) name() xml.Name {
	if n.isAttribute() {
		return n.at.attributes[n.attribute].Name
	}
	return n.at.name
}

func (n *navigator) LocalName() string { return n.name().Local }

// NamespaceURL is what the library compares for a name with a prefix.
func (n *navigator) NamespaceURL() string { return n.name().Space }

// Prefix is what the library compares for a name without one. It is always empty, so such a name matches in any namespace.
func (*navigator) Prefix() string { return "" }

func (n *navigator) Value() string {
	switch {
	case n.isAttribute():
		return n.at.attributes[n.attribute].Value
	case n.at.first == nil:
		return n.at.text
	}
	var text strings.Builder
	n.at.writeText(&text)
	return text.String()
}

func (n *navigator) Copy() xpath.NodeNavigator {
	n.checkDone()
	return new(*n)
}

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	target, ok := other.(*navigator)
	if ok {
		*n = *target
	}
	return ok
}

func (n *navigator) MoveToRoot() {
	n.at = n.root
	n.attribute = -1
}

func (n *navigator) MoveToParent() bool {
	if n.isAttribute() {
		n.attribute = -1
		return true
	}
	return n.moveTo(n.at.parent)
}

func (n *navigator) MoveToNextAttribute() bool {
	if n.attribute+1 == len(n.at.attributes) {
		return false
	}
	n.attribute++
	return true
}

func (n *navigator) MoveToChild() bool    { return n.moveTo(n.at.first) }
func (n *navigator) MoveToNext() bool     { return n.moveTo(n.at.next) }
func (n *navigator) MoveToPrevious() bool { return n.moveTo(n.at.previous) }
func (n *navigator) MoveToFirst() bool    { return n.at.previous != nil && n.moveTo(n.at.parent.first) }

// moveTo does nothing if the target is nil, or at an attribute, which has no children or siblings.
func (n *navigator) moveTo(target *node) bool {
	n.checkDone()
	if target == nil || n.isAttribute() {
		return false
	}
	n.at = target
	return true
}
