package query

import (
	"context"
	"iter"
	"strings"

	"github.com/itchyny/gojq"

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

// ObjectKeys returns the constant keys of each object that a compiled program builds, in the order in which they are written.
func ObjectKeys(program devices.Expression) (lists [][]string) {
	for _, t := range summarize(program.(*expression).tree).terms {
		if t.Type != gojq.TermTypeObject {
			continue
		}
		var keys []string
		for _, entry := range t.Object.KeyVals {
			if entry.KeyString != nil {
				keys = append(keys, entry.KeyString.Str)
			} else {
				keys = append(keys, strings.TrimPrefix(entry.Key, "$"))
			}
		}
		lists = append(lists, keys)
	}
	return lists
}
