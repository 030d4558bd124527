package query

import (
	"context"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
)

// An Array is the result of a program that should give an array.
type Array struct {
	// Type is the name that jq has for the result's type. It is empty if there was no result.
	Type string
	Len  int
	// Bodies yields each element: a string as it is, and anything else as JSON.
	Bodies iter.Seq2[[]byte, error]
}

// Elements runs a compiled program for the elements of its result. Where the
// program is a plain path into a large body, it parses one element at a time.
func Elements(ctx context.Context, program devices.Expression, m *devices.Message) (Array, error) {
	e := program.(*expression)
	if e.path != nil && e.path.variable == "" && len(m.Body()) > smallInput {
		done := activity.MarkWaiting(ctx, "a large body to be read")
		array := lookUp(e.reader.validJSON(m), e.path.keys)
		done()
		if len(array) > 0 && array[0] == '[' {
			return e.streamElements(ctx, array)
		}
	}
	r, err := e.result(ctx, m, asElements)
	all := Array{Type: r.kind}
	for rest := r.data; rest != ""; {
		_, rest = cutElement(rest)
		all.Len++
	}
	all.Bodies = func(yield func([]byte, error) bool) {
		var element string
		for rest := r.data; rest != ""; {
			element, rest = cutElement(rest)
			if !yield([]byte(element), nil) {
				return
			}
		}
	}
	return all, err
}

func (e *expression) streamElements(ctx context.Context, array []byte) (Array, error) {
	identity, err := compile(".", languageJQ, e.limits)
	if err != nil {
		return Array{}, err
	}
	all := Array{Type: "array"}
	for range elementsOf(array) {
		all.Len++
	}
	all.Bodies = func(yield func([]byte, error) bool) {
		for text := range elementsOf(array) {
			reserved := budget.Reserved(ctx)
			value, ok, err := identity.Value(ctx, devices.NewMessage(text))
			budget.Return(ctx, budget.Reserved(ctx)-reserved)
			if !ok {
				value.Data = "null"
			}
			if !yield([]byte(value.Data), err) {
				return
			}
		}
	}
	return all, nil
}
