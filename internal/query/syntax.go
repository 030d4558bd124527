package query

import (
	"reflect"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// names are the functions and variables that a program mentions.
type names struct {
	calls   []*gojq.Func
	defined map[string]bool
}

// outline finds every name in a program. gojq has no visitor for its twenty
// kinds of node, and reflection cannot overlook one.
func outline(tree *gojq.Query) names {
	found := names{defined: map[string]bool{}}
	found.visit(reflect.ValueOf(tree))
	return found
}

func (n *names) visit(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			n.note(v.Interface())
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

func (n *names) note(node any) {
	switch node := node.(type) {
	case *gojq.Func:
		n.calls = append(n.calls, node)
	case *gojq.FuncDef:
		n.defined[node.Name] = true
	case *gojq.ObjectKeyVal:
		if isVariable(node.Key) {
			n.calls = append(n.calls, &gojq.Func{Name: node.Key})
		}
	}
}

func isVariable(name string) bool { return strings.HasPrefix(name, "$") }

// readsInput reports whether q may look at its input. It errs towards yes,
// which costs a parse of the body and nothing else.
func readsInput(q *gojq.Query) bool {
	switch {
	case q == nil:
		return false
	case len(q.FuncDefs) > 0:
		return true
	case q.Term != nil:
		return termReads(q.Term) || slices.ContainsFunc(q.Term.SuffixList, suffixReads)
	}
	switch q.Op {
	case gojq.OpPipe:
		// After "… as $x |" the input is the same again.
		return readsInput(q.Left) || len(q.Patterns) > 0 && readsInput(q.Right)
	case gojq.OpComma, gojq.OpAlt, gojq.OpAnd, gojq.OpOr,
		gojq.OpAdd, gojq.OpSub, gojq.OpMul, gojq.OpDiv, gojq.OpMod,
		gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe:
		return readsInput(q.Left) || readsInput(q.Right)
	}
	return true
}

func termReads(t *gojq.Term) bool {
	switch t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return false
	case gojq.TermTypeString, gojq.TermTypeFormat:
		return t.Str == nil || stringReads(t.Str)
	case gojq.TermTypeFunc:
		name := t.Func.Name
		ignores := isVariable(name) || name == "xpath" || name == "now" || name == "empty"
		return !ignores || slices.ContainsFunc(t.Func.Args, readsInput)
	case gojq.TermTypeArray:
		return readsInput(t.Array.Query)
	case gojq.TermTypeObject:
		return slices.ContainsFunc(t.Object.KeyVals, func(kv *gojq.ObjectKeyVal) bool {
			shorthand := kv.Val == nil && !isVariable(kv.Key) // {id} is {id: .id}
			return shorthand || stringReads(kv.KeyString) || readsInput(kv.KeyQuery) || readsInput(kv.Val)
		})
	case gojq.TermTypeUnary:
		return readsInput(&gojq.Query{Term: t.Unary.Term})
	case gojq.TermTypeIf:
		// A missing else passes the input on.
		return t.If.Else == nil || readsInput(t.If.Cond) || readsInput(t.If.Then) || readsInput(t.If.Else) ||
			slices.ContainsFunc(t.If.Elif, func(e *gojq.IfElif) bool { return readsInput(e.Cond) || readsInput(e.Then) })
	case gojq.TermTypeTry:
		return readsInput(t.Try.Body)
	case gojq.TermTypeQuery:
		return readsInput(t.Query)
	}
	return true
}

func suffixReads(s *gojq.Suffix) bool {
	return s.Index != nil && (stringReads(s.Index.Str) || readsInput(s.Index.Start) || readsInput(s.Index.End))
}

func stringReads(s *gojq.String) bool { return s != nil && slices.ContainsFunc(s.Queries, readsInput) }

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
	p, suffixes := new(path), q.Term.SuffixList
	switch t := q.Term; {
	case t.Type == gojq.TermTypeIndex:
		suffixes = append([]*gojq.Suffix{{Index: t.Index}}, suffixes...)
	case t.Type == gojq.TermTypeFunc && isMessageVariable(t.Func.Name):
		p.variable = t.Func.Name
	case t.Type != gojq.TermTypeIdentity:
		return nil
	}
	for _, suffix := range suffixes {
		key, ok := constantKey(suffix.Index)
		if !ok {
			return nil
		}
		p.keys = append(p.keys, key)
	}
	return p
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
