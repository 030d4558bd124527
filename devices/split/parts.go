package split

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// parts are the bodies that a message splits into. Each is built only when it
// is needed, so no more work is done after a refusal.
type parts struct {
	count  int
	bodies iter.Seq2[[]byte, error]
	// emptyReason explains a count of 0.
	emptyReason string
}

func elements(ctx context.Context, items devices.Expression, m *devices.Message) (parts, error) {
	array, err := query.Elements(ctx, items, m)
	if err != nil {
		return parts{}, fmt.Errorf("items: %w", err)
	}
	if array.Type != "array" {
		return parts{}, devices.Permanent(fmt.Errorf("items must give an array, but %s gave %s", items, describeType(array.Type)))
	}
	return parts{count: array.Len, emptyReason: "the array is empty", bodies: array.Bodies}, nil
}

// describeType names the type of a result for an error. The value is not
// quoted, because it may be the whole body.
func describeType(kind string) string {
	switch kind {
	case "":
		return "nothing"
	case "null":
		return kind
	case "object":
		return "an object"
	case "string":
		return "a string (a body that is not JSON is also a string)"
	}
	return "a " + kind
}

func lines(body []byte) parts {
	all := parts{emptyReason: "the body has no line with text", bodies: func(yield func([]byte, error) bool) {
		for row := range rows(body) {
			// Copy the line, so that one part does not keep the whole body in memory.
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
			line = bytes.TrimSuffix(line, []byte("\r"))
			if len(line) == 0 {
				continue
			}
			if !yield(line) {
				return
			}
		}
	}
}
