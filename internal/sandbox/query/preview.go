package query

import (
	"context"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// MaxPreview is the most of a result that [Preview] returns.
const MaxPreview = 32 * devices.KB

// Preview runs a compiled program, always in a worker. It returns the start of the result as
// JSON, the result's type, which is empty if there was no result, and whether the JSON was truncated.
func Preview(ctx context.Context, program devices.Expression, m *devices.Message) (text, kind string, cut bool, err error) {
	r, err := program.(*expression).resultFromWorker(ctx, m, m, asPreview)
	kept := min(len(r.data), int(MaxPreview))
	return strings.ToValidUTF8(r.data[:kept], ""), r.kind, kept < len(r.data), err
}
