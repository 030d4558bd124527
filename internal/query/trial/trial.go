// Package trial runs a jq expression that someone has typed, within tighter limits than a channel's.
package trial

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
)

// The bounds of one trial. [Run] keeps to the last three, and leaves the others to its caller.
const (
	MaxExpression = 4 * devices.KB
	MaxBody       = 8 * devices.MB
	MaxResult     = query.MaxPreview
	MaxMemory     = 256 * devices.MB
	MaxTime       = 2 * time.Second
)

// A Question is an expression, and all that it may see.
type Question struct {
	JQ, ID, Key string
	Attempt     int
	Body        []byte
	Meta        devices.Metadata
}

// An Answer is what came of a [Question]. It is zero if the expression gave nothing.
type Answer struct {
	// Result is JSON, and Type is its type as jq names it. Cut says that only its first [MaxResult] bytes are here.
	Result, Type string
	Cut          bool
	// Error is a mistake in the expression, its failure on this message, or the bound that it passed.
	Error string
}

// Run answers q. Its error is never the expression's fault.
func Run(ctx context.Context, q Question) (a Answer, err error) {
	expression, mistake := query.Compile(q.JQ, query.Limits{Time: MaxTime, Memory: MaxMemory})
	if mistake != nil {
		return Answer{Error: mistake.Error()}, nil //nolint:nilerr // the mistake is the answer
	}
	m := devices.NewMessage(q.Body)
	m.ID, m.Key, m.Attempt, m.Meta = q.ID, q.Key, q.Attempt, q.Meta
	a.Result, a.Type, a.Cut, err = query.Preview(ctx, expression, m)
	if devices.IsPermanent(err) {
		return Answer{Error: err.Error()}, nil
	}
	return a, err
}
