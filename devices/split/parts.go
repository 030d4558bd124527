package split

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
)

// parts are the bodies that a message splits into. Each is made only when it
// is asked for, so a refusal spares the work for the rest.
type parts struct {
	count  int
	bodies iter.Seq2[[]byte, error]
	// whyNone explains a count of 0.
	whyNone string
}

func elements(ctx context.Context, items devices.Expression, m *devices.Message) (parts, error) {
	array, err := query.Elements(ctx, items, m)
	if err != nil {
		return parts{}, fmt.Errorf("items: %w", err)
	}
	if array.Type != "array" {
		return parts{}, devices.Permanent(fmt.Errorf("items must give an array, but %s gave %s", items, nameOf(array.Type)))
	}
	return parts{count: array.Len, whyNone: "the array is empty", bodies: array.Bodies}, nil
}

// nameOf words the type of a result, since its value may be the whole body.
func nameOf(kind string) string {
	switch kind {
	case "":
		return "nothing"
	case "null":
		return kind
	case "object":
		return "an object"
	case "string":
		return "a string, which is also what a body is that is not JSON"
	}
	return "a " + kind
}

func lines(body []byte) parts {
	all := parts{whyNone: "the body has no line with text", bodies: func(yield func([]byte, error) bool) {
		for row := range rows(body) {
			// A copy, so that a part that is kept does not keep the whole body.
			if !yield(bytes.Clone(row), nil) {
				return
			}
		}
	}}
	for range rows(body) {
		all.count++
	}
	return all
}

// rows yields the lines that are not empty, without their ends.
func rows(body []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for line := range bytes.SplitSeq(body, []byte("\n")) {
			if line = bytes.TrimSuffix(line, []byte("\r")); len(line) > 0 && !yield(line) {
				return
			}
		}
	}
}
