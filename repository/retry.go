package repository

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// RetryWait returns the wait after the nth failure in a row.
func RetryWait(n int) time.Duration {
	return backoff.Policy{Initial: 50 * time.Millisecond, Max: 2 * time.Second}.Wait(n)
}

// Retry calls use until it succeeds or ctx ends, so it waits through an outage of the database. It passes each failure
// to report.
//
// A [FullError] and [ErrNotOwner] are answers from a working database, so Retry returns them at once.
func Retry(ctx context.Context, report func(error), use func() error) error {
	for failures := 1; ; failures++ {
		err := use()
		if err == nil || IsFull(err) || errors.Is(err, ErrNotOwner) {
			return err
		}
		if ctx.Err() == nil && !errors.Is(err, ErrRaced) {
			report(err)
		}
		if !backoff.Sleep(ctx, RetryWait(failures)) {
			return fmt.Errorf("the database did not answer: %s", Cause(err))
		}
	}
}
