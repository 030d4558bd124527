package xmlformat

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// write is the reverse of [read]. A key may also have a prefix: one that the value
// declares with @xmlns:PREFIX, or one of the channel's namespaces.
func write(value any, o format.Options) ([]byte, error) {
	root, err := rootOf(value, o)
	if err != nil {
		return nil, err
	}
	w := &writer{Options: o, out: []byte(declaration("UTF-8"))}
	err = w.element(root.Name, root.Value, "")
	return w.out, err
}

func rootOf(value any, o format.Options) (jsonvalue.Member, error) {
	if list, isList := value.([]any); isList {
		if o.Root == "" || o.Element == "" {
			return jsonvalue.Member{}, errors.New("the value is an array; set root and element to name the elements around it and in it")
		}
		value = jsonvalue.Object{{Name: o.Element, Value: list}}
	}
	if o.Root != "" {
		return jsonvalue.Member{Name: o.Root, Value: value}, nil
	}
	if object, _ := value.(jsonvalue.Object); len(object) == 1 {
		if _, isList := object[0].Value.([]any); !isList {
			return object[0], nil
		}
	}
	return jsonvalue.Member{}, errors.New("XML has one root element, but the value is not an object with one key; set root")
}

type writer struct {
	format.Options
	out []byte
	// bindings are the declarations that have been written for the open elements.
	bindings []binding
}

// element writes one element. namespace is the default that the value has inherited.
func (w *writer) element(name string, value any, namespace string) error {
	if !isName(name) {
		return fmt.Errorf("%.64q cannot be the name of an XML element; rename the key", name)
	}
	if _, isList := value.([]any); isList {
		return fmt.Errorf("%.64s has an array directly within an array, which XML cannot name; put it in an object", name)
	}
	if devices.Size(len(w.out)) > w.MaxPart {
		return errors.New("the XML is larger than the server's --max-body")
	}
	object, isObject := value.(jsonvalue.Object)
	if !isObject {
		object = jsonvalue.Object{{Name: textKey, Value: value}}
	}
	if declared, set := object.Get(defaultNamespaceKey).(string); set {
		namespace = declared
	}
	outer := len(w.bindings)
	if err := w.startTag(name, object, namespace); err != nil {
		return err
	}
	contentStart := len(w.out)
	for _, child := range childrenOf(object) {
		var err error
		if child.Name == textKey {
			w.out, err = appendEscaped(w.out, jsonvalue.Text(child.Value), textEscaper)
		} else {
			err = w.element(child.Name, child.Value, namespace)
		}
		if err != nil {
			return err
		}
	}
	w.bindings = w.bindings[:outer]
	if len(w.out) == contentStart {
		w.out = append(w.out[:contentStart-1], "/>"...)
	} else {
		w.out = append(w.out, "</"+name+">"...)
	}
	return nil
}

func (w *writer) startTag(name string, object jsonvalue.Object, namespace string) (err error) {
	outer := len(w.bindings)
	prefix, _ := cutPrefix(name)
	if own, set := object.Get(ownNamespaceKey).(string); set && prefix == "" {
		namespace = own
	}
	if current, _ := lookUp(w.bindings, ""); current != namespace {
		w.bindings = append(w.bindings, binding{"", namespace})
	}
	var attributes jsonvalue.Object
	for _, member := range object {
		attribute, isAttribute := strings.CutPrefix(member.Name, "@")
		declared, declares := strings.CutPrefix(attribute, "xmlns:")
		switch {
		case !isAttribute || member.Value == nil || attribute == "xmlns":
		case !isName(attribute):
			return fmt.Errorf("%.64q cannot be the name of an XML attribute; rename the key", member.Name)
		case declares:
			w.bindings = append(w.bindings, binding{declared, jsonvalue.Text(member.Value)})
		default:
			attributes = append(attributes, jsonvalue.Member{Name: attribute, Value: member.Value})
		}
	}
	if err := w.declarePrefixOf(name); err != nil {
		return err
	}
	for _, a := range attributes {
		if err := w.declarePrefixOf(a.Name); err != nil {
			return err
		}
	}
	if len(w.bindings) > maxBindings {
		return fmt.Errorf("more than %d namespaces are declared", maxBindings)
	}

	w.out = append(w.out, "<"+name...)
	for _, b := range w.bindings[outer:] {
		if err := checkCharacters(b.uri); err != nil {
			return err
		}
		w.out = appendBinding(w.out, b)
	}
	for _, a := range attributes {
		w.out = append(w.out, " "+a.Name+`="`...)
		w.out, err = appendEscaped(w.out, jsonvalue.Text(a.Value), attributeEscaper)
		if err != nil {
			return err
		}
		w.out = append(w.out, '"')
	}
	w.out = append(w.out, '>')
	return nil
}

// declarePrefixOf takes a name's prefix from the channel's namespaces, unless it is declared already.
func (w *writer) declarePrefixOf(name string) error {
	prefix, _ := cutPrefix(name)
	if _, declared := lookUp(w.bindings, prefix); declared {
		return nil
	}
	uri, known := w.Namespaces[prefix]
	switch {
	case known:
	case prefix == "xsi":
		uri = schemaInstances
	default:
		return fmt.Errorf("the prefix of %.64q is not declared; add it to the channel's namespaces", name)
	}
	w.bindings = append(w.bindings, binding{prefix, uri})
	return nil
}

// childrenOf returns a member for each child element and text. They follow #order, and then the order of the keys.
func childrenOf(object jsonvalue.Object) (children jsonvalue.Object) {
	namespaces, _ := jsonvalue.Unordered(object.Get(textNamespacesKey)).(map[string]any)
	for _, member := range object {
		if strings.HasPrefix(member.Name, "@") || slices.Contains([]string{orderKey, ownNamespaceKey, textNamespacesKey}, member.Name) {
			continue
		}
		values, isList := member.Value.([]any)
		if !isList {
			values = []any{member.Value}
		}
		namespace := namespaces[member.Name]
		for _, value := range values {
			if _, isObject := value.(jsonvalue.Object); !isObject && namespace != nil {
				value = jsonvalue.Object{{Name: defaultNamespaceKey, Value: namespace}, {Name: textKey, Value: value}}
			}
			children = append(children, jsonvalue.Member{Name: member.Name, Value: value})
		}
	}
	order, _ := object.Get(orderKey).([]any)
	if len(order) == 0 {
		return children
	}
	positions := map[string][]int{}
	for i, name := range order {
		positions[jsonvalue.Text(name)] = append(positions[jsonvalue.Text(name)], i)
	}
	ordered := make([]jsonvalue.Object, len(order)+1)
	for _, child := range children {
		free := positions[child.Name]
		if len(free) == 0 {
			free = []int{len(order)}
		}
		ordered[free[0]] = append(ordered[free[0]], child)
		// A value that was added to an array follows the last one of its name.
		positions[child.Name] = free[min(1, len(free)-1):]
	}
	return slices.Concat(ordered...)
}
