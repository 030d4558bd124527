package query

import "github.com/itchyny/gojq"

// A selection is the part of its input that a program may read. The zero selection is empty.
type selection struct {
	whole bool
	// members is what is read of an object, unless whole is set.
	members map[string]*selection
}

// selectionOf returns what q reads. If unsure it selects the whole input, which is always correct and only slower.
func selectionOf(q *gojq.Query) *selection {
	s := new(selection)
	s.addQuery(q)
	return s
}

func (s *selection) isEmpty() bool { return !s.whole && s.members == nil }

// addPath selects the whole value at the path of keys.
func (s *selection) addPath(keys ...string) {
	for _, key := range keys {
		if s.members == nil {
			s.members = map[string]*selection{}
		}
		if s.members[key] == nil {
			s.members[key] = new(selection)
		}
		s = s.members[key]
	}
	s.whole = true
}

func (s *selection) addQuery(q *gojq.Query) {
	switch {
	case q == nil:
		return
	case len(q.FuncDefs) > 0:
		s.addPath()
		return
	case q.Term != nil:
		s.addTerm(q.Term)
		return
	}
	switch q.Op {
	case gojq.OpPipe:
		s.addQuery(q.Left)
		// After "… as $x |" the input is the same again.
		if len(q.Patterns) > 0 {
			s.addQuery(q.Right)
		}
	case gojq.OpComma, gojq.OpAlt, gojq.OpAnd, gojq.OpOr,
		gojq.OpAdd, gojq.OpSub, gojq.OpMul, gojq.OpDiv, gojq.OpMod,
		gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe:
		s.addQuery(q.Left)
		s.addQuery(q.Right)
	default:
		s.addPath()
	}
}

func (s *selection) addTerm(t *gojq.Term) {
	for _, suffix := range t.SuffixList {
		s.addIndex(suffix.Index)
	}
	switch t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
	case gojq.TermTypeIdentity, gojq.TermTypeIndex:
		keys, _ := leadingKeys(t)
		s.addPath(keys...)
		s.addIndex(t.Index)
	case gojq.TermTypeString, gojq.TermTypeFormat:
		if t.Str == nil {
			s.addPath()
		}
		s.addString(t.Str)
	case gojq.TermTypeFunc:
		s.addFunction(t.Func)
	case gojq.TermTypeArray:
		s.addQuery(t.Array.Query)
	case gojq.TermTypeObject:
		for _, entry := range t.Object.KeyVals {
			s.addEntry(entry)
		}
	case gojq.TermTypeUnary:
		s.addTerm(t.Unary.Term)
	case gojq.TermTypeIf:
		s.addIf(t.If)
	case gojq.TermTypeTry:
		s.addQuery(t.Try.Body)
	case gojq.TermTypeQuery:
		s.addQuery(t.Query)
	default:
		s.addPath()
	}
}

func (s *selection) addFunction(f *gojq.Func) {
	_, readsDocument := functionNamed(f.Name)
	if !isVariable(f.Name) && !readsDocument && !isLookup(f) && !isOneOf(f.Name, "now empty") {
		s.addPath()
	}
	for _, arg := range f.Args {
		s.addQuery(arg)
	}
}

func (s *selection) addEntry(entry *gojq.ObjectKeyVal) {
	switch {
	case entry.Val != nil, isVariable(entry.Key):
	case entry.Key != "": // {id} is {id: .id}
		s.addPath(entry.Key)
	default:
		s.addPath()
	}
	s.addString(entry.KeyString)
	s.addQuery(entry.KeyQuery)
	s.addQuery(entry.Val)
}

func (s *selection) addIf(test *gojq.If) {
	if test.Else == nil { // a missing else passes the input on
		s.addPath()
	}
	s.addQuery(test.Cond)
	s.addQuery(test.Then)
	s.addQuery(test.Else)
	for _, elif := range test.Elif {
		s.addQuery(elif.Cond)
		s.addQuery(elif.Then)
	}
}

func (s *selection) addIndex(index *gojq.Index) {
	if index != nil {
		s.addString(index.Str)
		s.addQuery(index.Start)
		s.addQuery(index.End)
	}
}

func (s *selection) addString(text *gojq.String) {
	if text == nil {
		return
	}
	for _, piece := range text.Queries {
		s.addQuery(piece)
	}
}
