package query

import (
	"math"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// A cost is an upper bound for a program whose work and results grow linearly with
// its input. Only such a program may run inside the node's own process.
type cost struct {
	// factor is the maximum size of the results, as a multiple of the input. It is infinite if that is unknown.
	factor float64
	// many is set if there may be several results.
	many bool
}

var (
	unit      = cost{factor: 1}
	unbounded = cost{factor: math.Inf(1)}
)

// plus is the cost of giving the results of both.
func (c cost) plus(other cost) cost { return cost{c.factor + other.factor, c.many || other.many} }

// single returns the cost of c as an operand. If c has several results it is
// unbounded, because the other operands would be evaluated once for each.
func (c cost) single() cost {
	if c.many {
		return unbounded
	}
	return c
}

// The functions with a known cost, by how they use their arguments. Any other is unbounded.
const (
	// plainFunctions run each argument once, on their own input.
	plainFunctions = `length utf8bytelength not type keys has select empty error now
		startswith endswith ltrimstr rtrimstr ltrim rtrim trim ascii_downcase ascii_upcase tonumber fromjson
		floor ceil round abs min max sort unique reverse first last add from_entries todate fromdate
		values nulls booleans numbers strings arrays objects scalars iterables`
	// growingFunctions are plain, but make their input larger.
	growingFunctions = `tostring tojson to_entries`
	// constantFunctions cost as much as their input times their arguments, which must be short constants.
	constantFunctions = `split join test contains strftime IN`
	// elementFunctions run their arguments once for each element of their input.
	elementFunctions = `map map_values with_entries sort_by group_by unique_by min_by max_by any all`
)

// growth is roughly the largest factor by which encoding enlarges a value.
const growth = 4

func isOneOf(name, list string) bool { return slices.Contains(strings.Fields(list), name) }

// costOf returns the cost of q. repeated says that q runs once for each of many
// inputs. A variable is then unbounded, because it could copy the whole message each time.
func costOf(q *gojq.Query, repeated bool) cost {
	switch {
	case q == nil:
		return cost{}
	case len(q.FuncDefs) > 0, len(q.Patterns) > 0:
		return unbounded
	case q.Term != nil:
		return termCost(q.Term, repeated)
	}
	left := costOf(q.Left, repeated)
	rightRepeated := repeated || (q.Op == gojq.OpPipe && left.many)
	right := costOf(q.Right, rightRepeated)
	both := left.single().plus(right.single())
	switch q.Op {
	case gojq.OpPipe:
		return cost{left.factor * right.factor, left.many || right.many}
	case gojq.OpComma:
		return cost{left.factor + right.factor, true}
	case gojq.OpAlt:
		return left.plus(right)
	case gojq.OpAdd, gojq.OpMod, gojq.OpAnd, gojq.OpOr, gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpLt, gojq.OpGe, gojq.OpLe:
		return both
	case gojq.OpSub, gojq.OpDiv:
		// Between two arrays or two strings these are quadratic.
		if isConstant(q.Right) {
			return both
		}
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateAlt:
		// A number in the path could make an array of any length.
		if plainPath(q.Left) != nil {
			return both
		}
	}
	return unbounded
}

func termCost(t *gojq.Term, repeated bool) cost {
	total := headCost(t, repeated)
	for _, suffix := range t.SuffixList {
		if index := indexCost(suffix.Index, repeated); index.factor > 0 {
			total = total.single().plus(index)
		}
		total.many = total.many || suffix.Iter
	}
	return total
}

// headCost is the cost of a term without its suffixes.
func headCost(t *gojq.Term, repeated bool) cost {
	switch t.Type {
	case gojq.TermTypeIdentity, gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return unit
	case gojq.TermTypeIndex:
		return unit.plus(indexCost(t.Index, repeated))
	case gojq.TermTypeString:
		return stringCost(t.Str, repeated)
	case gojq.TermTypeFormat:
		return cost{factor: growth * max(1, stringCost(t.Str, repeated).factor)}
	case gojq.TermTypeFunc:
		return functionCost(t.Func, repeated)
	case gojq.TermTypeArray:
		return cost{factor: max(1, costOf(t.Array.Query, repeated).factor)}
	case gojq.TermTypeObject:
		return objectCost(t.Object, repeated)
	case gojq.TermTypeUnary:
		return termCost(t.Unary.Term, repeated)
	case gojq.TermTypeIf:
		total := unit.plus(costOf(t.If.Cond, repeated).single())
		total = total.plus(costOf(t.If.Then, repeated))
		total = total.plus(costOf(t.If.Else, repeated))
		for _, elif := range t.If.Elif {
			total = total.plus(costOf(elif.Cond, repeated).single())
			total = total.plus(costOf(elif.Then, repeated))
		}
		return total
	case gojq.TermTypeTry:
		body := costOf(t.Try.Body, repeated)
		handler := costOf(t.Try.Catch, repeated)
		return cost{body.factor * (1 + handler.factor), body.many || handler.many}
	case gojq.TermTypeQuery:
		return costOf(t.Query, repeated)
	}
	return unbounded
}

// indexCost is zero for a constant index.
func indexCost(index *gojq.Index, repeated bool) cost {
	if index == nil {
		return cost{}
	}
	var total cost
	if index.Str != nil && index.Str.Queries != nil {
		total = stringCost(index.Str, repeated)
	}
	for _, bound := range []*gojq.Query{index.Start, index.End} {
		if bound != nil && !isConstant(bound) {
			total = total.plus(costOf(bound, repeated).single())
		}
	}
	return total
}

func stringCost(s *gojq.String, repeated bool) cost {
	if s == nil {
		return cost{}
	}
	total := unit
	for _, piece := range s.Queries {
		if !isConstant(piece) {
			total.factor += growth * costOf(piece, repeated).single().factor
		}
	}
	return total
}

func objectCost(object *gojq.Object, repeated bool) cost {
	total := unit
	for _, entry := range object.KeyVals {
		if isVariable(entry.Key) && repeated {
			return unbounded
		}
		total.factor += max(1, costOf(entry.Val, repeated).single().factor)
		total = total.plus(stringCost(entry.KeyString, repeated))
		total = total.plus(costOf(entry.KeyQuery, repeated).single())
	}
	return total
}

func functionCost(f *gojq.Func, repeated bool) cost {
	var args cost
	argsRepeated := repeated || isOneOf(f.Name, elementFunctions)
	allConstant := true
	for _, arg := range f.Args {
		args = args.plus(costOf(arg, argsRepeated).single())
		if !isConstant(arg) {
			allConstant = false
		}
	}
	switch {
	case (isMessageVariable(f.Name) || isReplyVariable(f.Name)) && !repeated:
		return unit
	case isLookup(f) && !repeated: // like a variable, it could copy a large row each time
		return unit.plus(args)
	case growthOf(f, repeated) > 0:
		return cost{factor: float64(growthOf(f, repeated))}.plus(args)
	case isOneOf(f.Name, plainFunctions), isOneOf(f.Name, elementFunctions):
		return unit.plus(args)
	case isOneOf(f.Name, growingFunctions):
		return cost{factor: growth}
	case isOneOf(f.Name, constantFunctions) && allConstant:
		return cost{factor: growth + float64(len(f.String()))}
	case f.Name == "del" && len(f.Args) == 1 && plainPath(f.Args[0]) != nil:
		return unit
	}
	return unbounded
}

// isConstant reports whether q is a number or a string, and nothing more.
func isConstant(q *gojq.Query) bool {
	if _, isString := constantString(q); isString {
		return true
	}
	return q.Term != nil && q.Term.Type == gojq.TermTypeNumber && len(q.Term.SuffixList) == 0
}
