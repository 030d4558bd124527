package sqs

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// withDelayedCancel returns a context that ends when parent ends, or d after
// ctx ends.
func withDelayedCancel(parent, ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	delayed, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(ctx, func() {
		backoff.Sleep(delayed, d)
		cancel()
	})
	return delayed, func() {
		stop()
		cancel()
	}
}
