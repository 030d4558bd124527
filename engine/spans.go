package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

const (
	extendSpansEvery = 2 * time.Second
	dropSpansEvery   = time.Hour
)

// keepSpans keeps up the summaries that make time filters quick.
func (e *Engine) keepSpans(ctx context.Context) {
	var droppedAt time.Time
	for backoff.Sleep(ctx, extendSpansEvery) {
		var err error
		for more := true; more && err == nil; {
			more, err = e.db.ExtendSpans(ctx)
		}
		if err == nil && time.Since(droppedAt) >= dropSpansEvery {
			droppedAt = time.Now()
			err = e.db.DropEmptySpans(ctx)
		}
		if err != nil {
			e.trouble(err)
		}
	}
}
