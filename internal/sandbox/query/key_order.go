package query

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// KeyOrder returns the order in which a compiled program names the keys of its result, as far as its text shows that.
// lists has the keys of every object in the program, for the parts of the result whose origin is not clear.
func KeyOrder(program devices.Expression) (order *jsonvalue.Order, lists [][]string) {
	tree := program.(*expression).tree
	for _, t := range summarize(tree).terms {
		if t.Type != gojq.TermTypeObject {
			continue
		}
		var keys []string
		for _, entry := range t.Object.KeyVals {
			keys = append(keys, keyOf(entry))
		}
		lists = append(lists, keys)
	}
	return orderScope{}.ofQuery(tree), lists
}

func keyOf(entry *gojq.ObjectKeyVal) string {
	switch {
	case entry.KeyQuery != nil, entry.KeyString != nil && entry.KeyString.Queries != nil:
		return jsonvalue.OtherNames
	case entry.KeyString != nil:
		return entry.KeyString.Str
	}
	return strings.TrimPrefix(entry.Key, "$")
}

// An orderScope has the orders of the input, and of the variables and functions. An order that is not known is nil.
type orderScope struct {
	input *jsonvalue.Order
	named map[string]*jsonvalue.Order
}

func (s orderScope) with(name string, order *jsonvalue.Order) orderScope {
	named := map[string]*jsonvalue.Order{}
	maps.Copy(named, s.named)
	named[name] = order
	return orderScope{s.input, named}
}

func (s orderScope) ofQuery(q *gojq.Query) *jsonvalue.Order {
	if q == nil {
		return nil
	}
	for _, def := range q.FuncDefs {
		s = s.with(def.Name, orderScope{named: s.named}.ofQuery(def.Body))
	}
	if q.Term != nil {
		return s.ofTerm(q.Term)
	}
	left := s.ofQuery(q.Left)
	switch {
	case len(q.Patterns) > 0:
		return s.with(q.Patterns[0].Name, left).ofQuery(q.Right)
	case q.Op == gojq.OpPipe:
		return orderScope{left, s.named}.ofQuery(q.Right)
	case q.Op == gojq.OpAdd, q.Op == gojq.OpMul:
		return joined(left, s.ofQuery(q.Right))
	case q.Op == gojq.OpComma, q.Op == gojq.OpAlt:
		return either(left, s.ofQuery(q.Right))
	case q.Op == gojq.OpAssign:
		return s.assigned(q.Left, s.ofQuery(q.Right))
	case q.Op == gojq.OpModify:
		return s.assigned(q.Left, orderScope{left, s.named}.ofQuery(q.Right))
	case q.Op == gojq.OpUpdateAdd:
		return s.assigned(q.Left, joined(left, s.ofQuery(q.Right)))
	}
	return nil
}

func (s orderScope) ofTerm(t *gojq.Term) *jsonvalue.Order {
	order := s.ofTermStart(t)
	for _, suffix := range t.SuffixList {
		order = memberOrder(order, suffix.Index)
	}
	return order
}

func (s orderScope) ofTermStart(t *gojq.Term) *jsonvalue.Order {
	switch t.Type {
	case gojq.TermTypeIdentity, gojq.TermTypeIndex:
		return memberOrder(s.input, t.Index)
	case gojq.TermTypeNull:
		return &jsonvalue.Order{}
	case gojq.TermTypeObject:
		return s.ofObject(t.Object)
	case gojq.TermTypeArray:
		return s.ofQuery(t.Array.Query)
	case gojq.TermTypeQuery:
		return s.ofQuery(t.Query)
	case gojq.TermTypeTry:
		return either(s.ofQuery(t.Try.Body), s.ofQuery(t.Try.Catch))
	case gojq.TermTypeIf:
		return s.ofIf(t.If)
	case gojq.TermTypeFunc:
		return s.ofCall(t.Func)
	}
	return nil
}

// memberOrder returns the order within a member. An array has the order of its elements, so any other index changes nothing.
func memberOrder(order *jsonvalue.Order, index *gojq.Index) *jsonvalue.Order {
	if key, isKey := constantKey(index); isKey && order != nil {
		return order.Members[key]
	}
	return order
}

func (s orderScope) ofObject(object *gojq.Object) *jsonvalue.Order {
	order := &jsonvalue.Order{Members: map[string]*jsonvalue.Order{}}
	for _, entry := range object.KeyVals {
		key := keyOf(entry)
		order.Names = append(order.Names, key)
		switch {
		case entry.Val != nil:
			order.Members[key] = s.ofQuery(entry.Val)
		case isVariable(entry.Key):
			order.Members[key] = s.named[entry.Key]
		default:
			order.Members[key] = memberOrder(s.input, &gojq.Index{Name: key})
		}
	}
	return order
}

func (s orderScope) ofIf(test *gojq.If) *jsonvalue.Order {
	order := s.ofQuery(test.Then)
	for _, elif := range test.Elif {
		order = either(order, s.ofQuery(elif.Then))
	}
	if test.Else == nil {
		return either(order, s.input)
	}
	return either(order, s.ofQuery(test.Else))
}

func (s orderScope) ofCall(f *gojq.Func) *jsonvalue.Order {
	order, isNamed := s.named[f.Name]
	switch {
	case isNamed:
		return order
	case f.Name == "map" && len(f.Args) == 1:
		return s.ofQuery(f.Args[0])
	case isOneOf(f.Name, "select del with_entries map_values walk sort_by unique unique_by reverse flatten add"):
		return s.input
	}
	return nil
}

// assigned returns the order of the input after a value is assigned to a path in it.
func (s orderScope) assigned(target *gojq.Query, value *jsonvalue.Order) *jsonvalue.Order {
	if p := plainPath(target); p != nil {
		return withMember(s.input, p.keys, value)
	}
	return s.input
}

// withMember puts a key last if it is new. Where the other keys are not known, it may not be new, and gets no position.
func withMember(base *jsonvalue.Order, keys []string, value *jsonvalue.Order) *jsonvalue.Order {
	if len(keys) == 0 {
		return value
	}
	base = cmp.Or(base, unknownOrder())
	order := &jsonvalue.Order{Names: base.Names, Members: map[string]*jsonvalue.Order{}}
	if !slices.Contains(base.Names, keys[0]) && !slices.Contains(base.Names, jsonvalue.OtherNames) {
		order.Names = append(slices.Clip(base.Names), keys[0])
	}
	maps.Copy(order.Members, base.Members)
	order.Members[keys[0]] = withMember(base.Members[keys[0]], keys[1:], value)
	return order
}

func unknownOrder() *jsonvalue.Order { return &jsonvalue.Order{Names: []string{jsonvalue.OtherNames}} }

// mergedMembers returns the orders within the members of a and b. merge gives that of a member which both have.
func mergedMembers(a, b *jsonvalue.Order, merge func(a, b *jsonvalue.Order) *jsonvalue.Order) map[string]*jsonvalue.Order {
	members := map[string]*jsonvalue.Order{}
	maps.Copy(members, a.Members)
	for name, order := range b.Members {
		if own, isInBoth := members[name]; isInBoth {
			order = merge(own, order)
		}
		members[name] = order
	}
	return members
}

// joined returns the order of a + b.
func joined(a, b *jsonvalue.Order) *jsonvalue.Order {
	if a == b {
		return a
	}
	a = cmp.Or(a, unknownOrder())
	b = cmp.Or(b, unknownOrder())
	order := &jsonvalue.Order{Names: slices.Clone(a.Names), Members: mergedMembers(a, b, joined)}
	for _, name := range b.Names {
		if !slices.Contains(order.Names, name) {
			order.Names = append(order.Names, name)
		}
	}
	return order
}

// either returns one order for a value that may be a or b. A name that only b has comes after the name before it in b.
func either(a, b *jsonvalue.Order) *jsonvalue.Order {
	switch {
	case a == nil:
		return b
	case b == nil, a == b:
		return a
	}
	order := &jsonvalue.Order{Names: slices.Clone(a.Names), Members: mergedMembers(a, b, either)}
	next := 0
	for _, name := range b.Names {
		if !slices.Contains(order.Names, name) {
			order.Names = slices.Insert(order.Names, next, name)
		}
		next = slices.Index(order.Names, name) + 1
	}
	return order
}
