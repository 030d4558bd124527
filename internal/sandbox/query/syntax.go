package query

import (
	"reflect"
	"strings"

	"github.com/itchyny/gojq"
)

// programSummary is a summary of a program's syntax tree: the functions and variables that it mentions, and some of its nodes.
type programSummary struct {
	calls   []*gojq.Func
	defined map[signature]bool
	terms   []*gojq.Term
	// pipes are a | b, and bindings are a as $x | b.
	pipes, bindings []*gojq.Query
	// slicesStrings is set if the program may take a part of a string, by an index or a division.
	slicesStrings bool
}

// summarize summarizes a program. It walks the tree by reflection, because gojq has
// no visitor for its twenty kinds of node, and a hand-written one could miss some.
func summarize(tree *gojq.Query) programSummary {
	found := programSummary{defined: map[signature]bool{}}
	found.visit(reflect.ValueOf(tree))
	return found
}

func (n *programSummary) visit(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			n.record(v.Interface())
			n.visit(v.Elem())
		}
	case reflect.Slice:
		for i := range v.Len() {
			n.visit(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			n.visit(v.Field(i))
		}
	}
}

func (n *programSummary) record(node any) {
	switch node := node.(type) {
	case *gojq.Func:
		n.calls = append(n.calls, node)
	case *gojq.Term:
		n.terms = append(n.terms, node)
	case *gojq.Index:
		if _, isKey := constantKey(node); !isKey {
			n.slicesStrings = true
		}
	case *gojq.Query:
		if node.Op == gojq.OpDiv || node.Op == gojq.OpUpdateDiv {
			n.slicesStrings = true
		}
		if node.Op == gojq.OpPipe && len(node.Patterns) == 0 {
			n.pipes = append(n.pipes, node)
		}
		if len(node.Patterns) > 0 {
			n.bindings = append(n.bindings, node)
		}
	case *gojq.FuncDef:
		n.defined[signature{node.Name, len(node.Args)}] = true
	case *gojq.ObjectKeyVal:
		if isVariable(node.Key) {
			n.calls = append(n.calls, &gojq.Func{Name: node.Key})
		}
	}
}

func isVariable(name string) bool { return strings.HasPrefix(name, "$") }

// constantString returns the text of q, if q is a string and nothing more.
func constantString(q *gojq.Query) (string, bool) {
	if q == nil || q.Term == nil || q.Term.Type != gojq.TermTypeString || len(q.Term.SuffixList) > 0 {
		return "", false
	}
	return q.Term.Str.Str, q.Term.Str.Queries == nil
}

// A path is a program that only looks up keys, such as .a.b or $meta.x.
type path struct {
	// variable is where it starts, or empty for the body.
	variable string
	keys     []string
}

// plainPath returns q as a path, or nil if it is anything more.
func plainPath(q *gojq.Query) *path {
	if q.Term == nil || len(q.FuncDefs) > 0 {
		return nil
	}
	p := new(path)
	switch t := q.Term; {
	case t.Type == gojq.TermTypeFunc && isMessageVariable(t.Func.Name):
		p.variable = t.Func.Name
	case t.Type != gojq.TermTypeIdentity && t.Type != gojq.TermTypeIndex:
		return nil
	}
	var whole bool
	p.keys, whole = leadingKeys(q.Term)
	if !whole {
		return nil
	}
	return p
}

// leadingKeys returns the constant keys that a term looks up first. whole is true if it does nothing else.
func leadingKeys(t *gojq.Term) (keys []string, whole bool) {
	suffixes := t.SuffixList
	if t.Type == gojq.TermTypeIndex {
		suffixes = append([]*gojq.Suffix{{Index: t.Index}}, suffixes...)
	}
	for _, suffix := range suffixes {
		key, ok := constantKey(suffix.Index)
		if !ok {
			return keys, false
		}
		keys = append(keys, key)
	}
	return keys, true
}

func constantKey(index *gojq.Index) (string, bool) {
	switch {
	case index == nil || index.IsSlice:
		return "", false
	case index.Name != "":
		return index.Name, true
	case index.Str != nil:
		return index.Str.Str, index.Str.Queries == nil
	}
	return constantString(index.Start)
}
