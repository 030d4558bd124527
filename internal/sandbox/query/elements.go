package query

import (
	"context"
	"iter"

	"github.com/sluice-engine/sluice/devices"
)

// An Array is the result of a program that should give an array.
type Array struct {
	// Type is the name that jq has for the result's type. It is empty if there was no result.
	Type string
	Len  int
	// Bodies yields each element: a string as it is, and anything else as JSON.
	Bodies iter.Seq[[]byte]
}

// Elements runs a compiled program for the elements of its result.
func Elements(ctx context.Context, program devices.Expression, m *devices.Message) (Array, error) {
	e := program.(*expression)
	r, err := e.result(ctx, m, asElements)
	all := Array{Type: r.kind}
	for rest := r.data; rest != ""; {
		_, rest = cutElement(rest)
		all.Len++
	}
	all.Bodies = func(yield func([]byte) bool) {
		var element string
		for rest := r.data; rest != ""; {
			element, rest = cutElement(rest)
			if !yield([]byte(element)) {
				return
			}
		}
	}
	return all, err
}

// BodyPath returns the keys that a compiled program looks up in the body, if it does nothing else.
func BodyPath(program devices.Expression) (keys []string, ok bool) {
	e := program.(*expression)
	if e.path == nil || e.path.variable != "" {
		return nil, false
	}
	return e.path.keys, true
}
