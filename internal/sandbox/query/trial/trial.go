// Package trial runs a jq expression that someone has typed, within tighter limits than a channel's.
package trial

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// The limits of one trial. [Run] enforces the last three. Its caller must enforce the first two.
const (
	MaxExpression = 4 * devices.KB
	MaxBody       = 8 * devices.MB
	MaxResult     = query.MaxPreview
	MaxMemory     = 256 * devices.MB
	MaxTime       = 2 * time.Second
)

// A Request is an expression, and the message to run it on.
type Request struct {
	JQ, ID, Key string
	Attempt     int
	Body        []byte
	Meta        devices.Metadata
	// Scope is that of the message's channel.
	Scope query.Scope
}

// A Response is the outcome of a [Request]. It is zero if the expression gave no result.
type Response struct {
	// Result is JSON, and Type is its type as jq names it. Cut says that only its first [MaxResult] bytes are here.
	Result, Type string
	Cut          bool
	// Error describes a syntax error, a failure on this message, or the limit that was exceeded.
	Error string
}

// Run runs the expression of q. A problem with the expression is reported in the result, never as the error.
func Run(ctx context.Context, q Request) (a Response, err error) {
	source := query.Source{Scope: q.Scope}
	source.Write(q.JQ)
	expression, compileErr := source.Expression(query.Limits{Time: MaxTime, Memory: MaxMemory})
	if compileErr != nil {
		return Response{Error: compileErr.Error()}, nil //nolint:nilerr // the error is part of the result
	}
	m := devices.NewMessage(q.Body)
	m.ID = q.ID
	m.Key = q.Key
	m.Attempt = q.Attempt
	m.Meta = q.Meta
	a.Result, a.Type, a.Cut, err = query.Preview(ctx, expression, m)
	if devices.IsPermanent(err) {
		return Response{Error: err.Error()}, nil
	}
	return a, err
}
