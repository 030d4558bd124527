package xmlformat

import (
	"bytes"
	"encoding/xml"
	"io"
	"iter"
	"math"
	"slices"
	"strings"
)

// A document is parsed XML. It is not changed afterwards.
type document struct {
	root *node
	// prefixes has the namespaces that each prefix is declared with. Two are enough to show that it is ambiguous.
	prefixes map[string][]string
}

type nodeKind int32

const (
	rootNode nodeKind = iota
	elementNode
	textNode
	commentNode
	instructionNode
	attributeNode
)

// A node is a part of a document, other than an attribute.
type node struct {
	kind nodeKind
	// index is the node's position in the document.
	index                         int32
	name                          xml.Name
	text                          string
	attributes                    []attribute
	parent, first, previous, next *node
	// valuePrefixes has the declarations that an element's own values need, as in <faultcode>s:Client</faultcode>.
	valuePrefixes []binding
}

type attribute struct {
	xml.Attr
	// typeSpace is the namespace of the name in an xsi:type attribute.
	typeSpace string
}

func (n *node) children() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for child := n.first; child != nil; child = child.next {
			if !yield(child) {
				return
			}
		}
	}
}

// notePrefixOf records the declaration that a value needs, if it is a name with a prefix.
func (n *node) notePrefixOf(value string, bindings []binding) {
	name := strings.Trim(value, space)
	prefix, _ := cutPrefix(name)
	if prefix == "" || prefix == "xml" {
		return
	}
	if uri, isDeclared := lookUp(bindings, prefix); isDeclared && isName(name) && !slices.Contains(n.valuePrefixes, binding{prefix, uri}) {
		n.valuePrefixes = append(n.valuePrefixes, binding{prefix, uri})
	}
}

func (n *node) lastChild() (last *node) {
	for child := range n.children() {
		last = child
	}
	return last
}

func (n *node) hasElements() bool {
	for child := range n.children() {
		if child.kind == elementNode {
			return true
		}
	}
	return false
}

// writeText writes all the text within a node.
func (n *node) writeText(to *strings.Builder) {
	if n.kind == textNode {
		to.WriteString(n.text)
	}
	for child := range n.children() {
		child.writeText(to)
	}
}

// A builder adds nodes to a tree in the document's order.
type builder struct {
	// parent is the open element, and last is its last child so far.
	parent, last *node
	count        int32
	// text is what was read since the last node. Text and CDATA sections next to each other become one node.
	text []byte
}

func (b *builder) add(n *node) {
	b.count++
	n.index = b.count
	n.parent = b.parent
	n.previous = b.last
	if b.last == nil {
		b.parent.first = n
	} else {
		b.last.next = n
	}
	b.last = n
}

func (b *builder) endText() {
	if len(b.text) > 0 && b.parent.kind != rootNode {
		b.add(&node{kind: textNode, text: string(b.text)})
	}
	b.text = b.text[:0]
}

func parse(text io.Reader, maxDepth int) (*document, error) {
	doc := &document{root: &node{kind: rootNode}, prefixes: map[string][]string{}}
	b := builder{parent: doc.root}
	s := newScanner(text, maxDepth, math.MaxInt64)
	for {
		token, err := s.next()
		if err != nil {
			return nil, err
		}
		switch t := token.(type) {
		case nil:
			return doc, nil
		case xml.CharData:
			b.text = append(b.text, t...)
			if bytes.IndexByte(t, ':') >= 0 {
				b.parent.notePrefixOf(string(t), s.bindings)
			}
		case xml.Comment:
			b.endText()
			b.add(&node{kind: commentNode, text: string(t)})
		case xml.ProcInst:
			if t.Target != "xml" {
				b.endText()
				b.add(&node{kind: instructionNode, name: xml.Name{Local: t.Target}, text: string(t.Inst)})
			}
		case xml.StartElement:
			doc.notePrefixes(s.ownBindings())
			b.endText()
			b.add(&node{kind: elementNode, name: t.Name, attributes: attributesOf(t, s.bindings)})
			b.parent = b.last
			b.last = nil
			for _, a := range b.parent.attributes {
				if a.typeSpace == "" {
					b.parent.notePrefixOf(a.Value, s.bindings)
				}
			}
		case xml.EndElement:
			b.endText()
			b.last = b.parent
			b.parent = b.parent.parent
		}
	}
}

func (doc *document) notePrefixes(declared []binding) {
	for _, b := range declared {
		known := doc.prefixes[b.prefix]
		if len(known) < 2 && !slices.Contains(known, b.uri) {
			doc.prefixes[b.prefix] = append(known, b.uri)
		}
	}
}

func attributesOf(t xml.StartElement, bindings []binding) []attribute {
	all := make([]attribute, len(t.Attr))
	for i, a := range t.Attr {
		all[i].Attr = a
		if a.Name == (xml.Name{Space: schemaInstances, Local: "type"}) {
			prefix, _ := cutPrefix(a.Value)
			all[i].typeSpace, _ = lookUp(bindings, prefix)
		}
	}
	return all
}
