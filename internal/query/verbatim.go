package query

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// These only escape a text, in ways that masking sees through.
const (
	escapingFormats   = "@text @json @html @uri"
	escapingFunctions = "tojson tostring"
)

// CopiesVerbatim reports whether a text in the program's strings can reach its result
// only whole, and at most escaped. It is false for any program that it does not understand.
func (s *Source) CopiesVerbatim(text string) bool {
	program, _ := s.scanProgram(0, false)
	tree, err := gojq.Parse(program)
	return err == nil && verbatim(text).query(tree)
}

// A verbatim is the text to follow through a program.
type verbatim string

func (v verbatim) in(q *gojq.Query) bool { return q != nil && strings.Contains(q.String(), string(v)) }

func (v verbatim) query(q *gojq.Query) bool {
	switch {
	case !v.in(q):
		return true
	case len(q.FuncDefs) > 0:
		return false
	case q.Term != nil:
		return len(q.Term.SuffixList) == 0 && v.term(q.Term)
	}
	switch q.Op {
	case gojq.OpPipe:
		return v.query(q.Left) && v.query(q.Right) && (!v.in(q.Left) || onlyMoves(q.Right))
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
		if !isAmong(t.Format, escapingFormats) {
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
	return !slices.ContainsFunc(parts, func(part *gojq.Query) bool { return !v.query(part) })
}

// onlyMoves reports whether a program cannot cut or encode the strings of its input.
func onlyMoves(q *gojq.Query) bool {
	found := outline(q)
	return !found.cuts &&
		!slices.ContainsFunc(found.calls, func(f *gojq.Func) bool {
			return !isVariable(f.Name) && f.Name != "del" && !isAmong(f.Name, escapingFunctions)
		}) &&
		!slices.ContainsFunc(found.terms, func(t *gojq.Term) bool {
			// The handler of a try gets an error that quotes the start of a value.
			return t.Type == gojq.TermTypeTry || t.Type == gojq.TermTypeFormat && !isAmong(t.Format, escapingFormats)
		})
}
