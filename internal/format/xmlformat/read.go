package xmlformat

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// The keys of an element's object that are not child elements. An attribute's key is @ and its name.
const (
	textKey = "#text"
	// orderKey lists the children by name, if they do not come grouped by name, or if they are written back.
	orderKey = "#order"
	// defaultNamespaceKey gives the namespace of the element and its descendants, and
	// ownNamespaceKey gives another one for the element alone.
	defaultNamespaceKey = "@xmlns"
	ownNamespaceKey     = "#namespace"
	// textNamespacesKey has the namespace of each name of children that are plain strings, if it is not the default.
	// So a child is a string whatever its other siblings are.
	textNamespacesKey = "#namespaces"
)

// read converts a document to an object with one member. With the setting element, it gives an array of those elements.
func read(ctx context.Context, in format.Input, o format.Options) (any, error) {
	c := newConverter(o)
	if o.Element == "" {
		doc, err := parse(in.Text(), o.Depth)
		if err != nil {
			return nil, err
		}
		return c.document(doc), nil
	}
	elements := []any{}
	for part, err := range split(ctx, in, o) {
		if err != nil {
			return nil, err
		}
		doc, err := parse(bytes.NewReader(part), o.Depth)
		if err != nil {
			return nil, err
		}
		elements = append(elements, c.document(doc)[0].Value)
	}
	return elements, nil
}

// A converter turns elements into ordered values. Their keys have no prefixes.
type converter struct {
	arrays     map[string]bool
	keepsOrder bool
	// prefixOf has the prefix for an attribute's namespace: the channel's, or else one that is made up.
	prefixOf map[string]string
	taken    map[string]bool
}

func newConverter(o format.Options) *converter {
	c := &converter{
		arrays:     map[string]bool{},
		keepsOrder: o.IsWrittenBack,
		prefixOf:   map[string]string{xmlNamespace: "xml", schemaInstances: "xsi"},
		taken:      map[string]bool{},
	}
	for _, name := range o.Arrays {
		_, local := cutPrefix(name)
		c.arrays[local] = true
	}
	for _, prefix := range slices.Sorted(maps.Keys(o.Namespaces)) {
		c.prefixOf[o.Namespaces[prefix]] = prefix
		c.taken[prefix] = true
	}
	return c
}

func (c *converter) document(doc *document) (object jsonvalue.Object) {
	for child := range doc.root.children() {
		if child.kind == elementNode {
			object = append(object, jsonvalue.Member{Name: child.name.Local, Value: c.element(child, "")})
		}
	}
	return object
}

// element returns a string if the element has only text, and otherwise an object. inherited is the default namespace.
func (c *converter) element(e *node, inherited string) any {
	var object jsonvalue.Object
	namespace := defaultNamespace(e)
	if namespace != inherited {
		object = append(object, jsonvalue.Member{Name: defaultNamespaceKey, Value: namespace})
	}
	if e.name.Space != namespace {
		object = append(object, jsonvalue.Member{Name: ownNamespaceKey, Value: e.name.Space})
	}
	attributes, declared := c.attributes(e, valuePrefixes(e))
	object = append(object, attributes...)
	if e.hasElements() {
		return append(object, c.children(e, namespace, declared)...)
	}
	text := place{node: e}.text()
	switch {
	case object == nil:
		return text
	case text != "":
		return append(object, jsonvalue.Member{Name: textKey, Value: text})
	}
	return object
}

// defaultNamespace prefers the namespace of the first child that has no elements, so that few children need another one.
func defaultNamespace(e *node) string {
	for child := range e.children() {
		if child.kind == elementNode && !child.hasElements() {
			return child.name.Space
		}
	}
	return e.name.Space
}

// valuePrefixes returns the declarations that the values of an element and of its plain children need.
// Those children can then stay strings. Of two declarations of one prefix it has the first.
func valuePrefixes(e *node) []binding {
	needed := slices.Clone(e.valuePrefixes)
	for child := range e.children() {
		for _, b := range child.valuePrefixes {
			if _, isTaken := lookUp(needed, b.prefix); !isTaken && child.isPlain() && len(needed) < maxBindings {
				needed = append(needed, b)
			}
		}
	}
	return needed
}

// attributes returns the members for an element's attributes, and for the declarations that they and its values need.
func (c *converter) attributes(e *node, needed []binding) (members jsonvalue.Object, declared []binding) {
	declare := func(b binding) {
		if b.uri != xmlNamespace && !slices.Contains(declared, b) {
			declared = append(declared, b)
			members = append(members, jsonvalue.Member{Name: "@xmlns:" + b.prefix, Value: b.uri})
		}
	}
	for _, b := range needed {
		declare(b)
	}
	withPrefix := func(uri, local string) string {
		if uri == "" {
			return local
		}
		prefix := c.prefix(uri)
		for slices.ContainsFunc(declared, func(b binding) bool { return b.prefix == prefix && b.uri != uri }) {
			prefix += "_"
		}
		declare(binding{prefix, uri})
		return prefix + ":" + local
	}
	for _, a := range e.attributes {
		name := withPrefix(a.Name.Space, a.Name.Local)
		value := a.Value
		if a.typeSpace != "" {
			_, local := cutPrefix(value)
			value = withPrefix(a.typeSpace, local)
		}
		members = append(members, jsonvalue.Member{Name: "@" + name, Value: value})
	}
	return members, declared
}

func (c *converter) prefix(uri string) string {
	for n := len(c.taken) + 1; c.prefixOf[uri] == ""; n++ {
		if prefix := "ns" + strconv.Itoa(n); !c.taken[prefix] {
			c.prefixOf[uri] = prefix
			c.taken[prefix] = true
		}
	}
	return c.prefixOf[uri]
}

// children returns a member for each name. White space between elements is left out, unless there is other text too.
func (c *converter) children(e *node, namespace string, declared []binding) (members jsonvalue.Object) {
	var order []any
	values := map[string][]any{}
	namespaces := textNamespaces(e)
	isGrouped := true
	keepsText := hasText(e)
	for child := range e.children() {
		var name string
		var value any
		lacksDeclaration := slices.ContainsFunc(child.valuePrefixes, func(b binding) bool { return !slices.Contains(declared, b) })
		switch {
		case child.isPlain() && len(namespaces[child.name.Local]) == 1 && !lacksDeclaration:
			name = child.name.Local
			value = place{node: child}.text()
		case child.kind == elementNode:
			name = child.name.Local
			value = c.element(child, namespace)
		case child.kind == textNode && keepsText:
			name = textKey
			value = child.text
		default:
			continue
		}
		if values[name] == nil {
			members = append(members, jsonvalue.Member{Name: name})
		} else if order[len(order)-1] != name {
			isGrouped = false
		}
		values[name] = append(values[name], value)
		order = append(order, name)
	}
	var otherNamespaces jsonvalue.Object
	for i, member := range members {
		if own := namespaces[member.Name]; len(own) == 1 && own[0] != namespace {
			otherNamespaces = append(otherNamespaces, jsonvalue.Member{Name: member.Name, Value: own[0]})
		}
		members[i].Value = values[member.Name]
		if len(values[member.Name]) == 1 && !c.arrays[member.Name] {
			members[i].Value = values[member.Name][0]
		}
	}
	if otherNamespaces != nil {
		members = append(members, jsonvalue.Member{Name: textNamespacesKey, Value: otherNamespaces})
	}
	if !isGrouped || (c.keepsOrder && len(values) > 1) {
		members = append(members, jsonvalue.Member{Name: orderKey, Value: order})
	}
	return members
}

// isPlain reports whether a node is an element with nothing but text.
func (n *node) isPlain() bool {
	return n.kind == elementNode && len(n.attributes) == 0 && !n.hasElements()
}

// textNamespaces returns the namespaces of an element's plain children, by name. Two are enough to show that they differ.
func textNamespaces(e *node) map[string][]string {
	byName := map[string][]string{}
	for child := range e.children() {
		known := byName[child.name.Local]
		if child.isPlain() && len(known) < 2 && !slices.Contains(known, child.name.Space) {
			byName[child.name.Local] = append(known, child.name.Space)
		}
	}
	return byName
}

func hasText(e *node) bool {
	for child := range e.children() {
		if child.kind == textNode && strings.Trim(child.text, space) != "" {
			return true
		}
	}
	return false
}
