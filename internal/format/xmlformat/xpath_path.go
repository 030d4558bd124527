package xmlformat

import (
	"context"
	"slices"
)

// A nodeSet is in the document's order, and has no place twice. It is not changed once an expression has given it.
type nodeSet []place

// An evaluation is one run of an XPath.
type evaluation struct {
	ctx  context.Context
	root *node
	// err ends the evaluation early. Its result is then not used.
	err error
}

func (e *evaluation) hasEnded() bool {
	if e.err == nil {
		e.err = e.ctx.Err()
	}
	return e.err != nil
}

// A focus is the node for which an expression is evaluated, with its position among size nodes.
type focus struct {
	*evaluation
	at             place
	position, size int
}

// A step is one part of a path, such as line[1].
type step struct {
	axis       string
	matches    func(place) bool
	predicates []expression
}

func nodesExpression(evaluate func(focus) nodeSet) expression {
	return expression{givesNodes: true, evaluate: func(f focus) any { return evaluate(f) }}
}

func (e expression) nodes(f focus) nodeSet { return e.evaluate(f).(nodeSet) }

func current() expression {
	return nodesExpression(func(f focus) nodeSet { return nodeSet{f.at} })
}

// fromRoot returns an absolute path. It is evaluated only once, even within a predicate.
func fromRoot(steps []step) expression {
	path := follow(current(), steps)
	var result nodeSet
	var known bool
	return nodesExpression(func(f focus) nodeSet {
		if !known {
			f.at = place{node: f.root}
			result = path.nodes(f)
			known = true
		}
		return result
	})
}

func follow(start expression, steps []step) expression {
	return nodesExpression(func(f focus) nodeSet {
		nodes := start.nodes(f)
		for _, s := range steps {
			nodes = s.fromAll(f.evaluation, nodes)
		}
		return nodes
	})
}

func union(left, right expression) expression {
	return nodesExpression(func(f focus) nodeSet {
		both := slices.Concat(left.nodes(f), right.nodes(f))
		slices.SortFunc(both, inDocumentOrder)
		return slices.Compact(both)
	})
}

func filtered(start expression, predicates []expression) expression {
	return nodesExpression(func(f focus) nodeSet { return f.filter(slices.Clone(start.nodes(f)), predicates) })
}

// filter removes the places that fail a predicate. Positions follow the order of the list.
func (e *evaluation) filter(list []place, predicates []expression) []place {
	for _, predicate := range predicates {
		size := len(list)
		position := 0
		list = slices.DeleteFunc(list, func(at place) bool {
			position++
			if e.hasEnded() {
				return true
			}
			value := predicate.evaluate(focus{e, at, position, size})
			if wanted, isNumber := value.(float64); isNumber {
				return wanted != float64(position)
			}
			return !asBool(value)
		})
	}
	return list
}

// fromAll takes the step from each of the starts.
func (s step) fromAll(e *evaluation, starts nodeSet) (found nodeSet) {
	var seen map[place]bool
	if len(starts) > 1 && s.axis != "child" && s.axis != "attribute" {
		seen = map[place]bool{}
	}
	var list []place
	for _, start := range starts {
		if e.hasEnded() {
			return nil
		}
		list = e.filter(s.candidates(start, seen, list[:0]), s.predicates)
		for _, at := range list {
			if seen[at] {
				continue
			}
			found = append(found, at)
			if seen != nil {
				seen[at] = true
			}
		}
	}
	slices.SortFunc(found, inDocumentOrder)
	return found
}

// candidates appends the matches on the axis. It stops once more of them cannot change the result,
// so that a path such as //a/following-sibling::a[1] takes linear time.
func (s step) candidates(start place, seen map[place]bool, list []place) []place {
	// On every axis but one, an earlier start that reached a place has also reached those beyond it.
	stopsAtSeen := s.predicates == nil && s.axis != "preceding"
	var enough float64
	if s.predicates != nil {
		enough = s.predicates[0].number
	}
	axes[s.axis](start, func(at place) bool {
		if !s.matches(at) {
			return true
		}
		list = append(list, at)
		return float64(len(list)) != enough && (!stopsAtSeen || !seen[at])
	})
	return list
}
