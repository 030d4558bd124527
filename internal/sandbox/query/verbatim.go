package query

import (
	"strings"

	"github.com/itchyny/gojq"
)

// These only escape a text, and redaction recognizes the escaped form.
const (
	escapingFormats   = "@text @json @html @uri"
	escapingFunctions = "tojson tostring"
)

// CopiesVerbatim reports whether text, which occurs in the program's strings, can reach the result
// only unchanged or escaped. It returns false for any program that it cannot analyze.
func (s *Source) CopiesVerbatim(text string) bool {
	if s.Scope.Library.definesAny("del " + escapingFunctions) {
		return false
	}
	program, _ := s.scanProgram(0, false)
	tree, err := gojq.Parse(program)
	return err == nil && verbatim(text).query(tree)
}

// A verbatim is the text to trace through a program. Its query and term methods report whether a node leaves it unchanged.
type verbatim string

func (v verbatim) occursIn(q *gojq.Query) bool {
	return q != nil && strings.Contains(q.String(), string(v))
}

func (v verbatim) query(q *gojq.Query) bool {
	switch {
	case !v.occursIn(q):
		return true
	case len(q.FuncDefs) > 0:
		return false
	case q.Term != nil:
		return len(q.Term.SuffixList) == 0 && v.term(q.Term)
	}
	switch q.Op {
	case gojq.OpPipe:
		if v.occursIn(q.Left) && !onlyMoves(q.Right) {
			return false
		}
		return v.query(q.Left) && v.query(q.Right)
	case gojq.OpAdd, gojq.OpMul, gojq.OpAlt, gojq.OpComma, gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateAlt:
		return v.query(q.Left) && v.query(q.Right)
	}
	return false
}

func (v verbatim) term(t *gojq.Term) bool {
	var parts []*gojq.Query
	switch t.Type {
	case gojq.TermTypeString:
		parts = t.Str.Queries
	case gojq.TermTypeFormat:
		if !isOneOf(t.Format, escapingFormats) {
			return false
		}
		parts = t.Str.Queries
	case gojq.TermTypeQuery:
		parts = append(parts, t.Query)
	case gojq.TermTypeArray:
		parts = append(parts, t.Array.Query)
	case gojq.TermTypeObject:
		for _, entry := range t.Object.KeyVals {
			parts = append(parts, entry.KeyQuery, entry.Val)
			if entry.KeyString != nil {
				parts = append(parts, entry.KeyString.Queries...)
			}
		}
	case gojq.TermTypeIf:
		parts = append(parts, t.If.Cond, t.If.Then, t.If.Else)
		for _, elif := range t.If.Elif {
			parts = append(parts, elif.Cond, elif.Then)
		}
	default:
		return false
	}
	for _, part := range parts {
		if !v.query(part) {
			return false
		}
	}
	return true
}

// onlyMoves reports whether a program cannot cut or encode the strings of its input.
func onlyMoves(q *gojq.Query) bool {
	found := summarize(q)
	if found.slicesStrings {
		return false
	}
	for _, f := range found.calls {
		if !isVariable(f.Name) && f.Name != "del" && !isOneOf(f.Name, escapingFunctions) {
			return false
		}
	}
	for _, t := range found.terms {
		// The handler of a try gets an error that quotes the start of a value.
		if t.Type == gojq.TermTypeTry {
			return false
		}
		if t.Type == gojq.TermTypeFormat && !isOneOf(t.Format, escapingFormats) {
			return false
		}
	}
	return true
}
