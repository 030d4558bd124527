package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// foldCounts keeps the counts cheap to read.
func (e *Engine) foldCounts(ctx context.Context) {
	for backoff.Sleep(ctx, time.Second) {
		if err := e.db.FoldCounts(ctx); err != nil {
			e.trouble(err)
		}
	}
}
