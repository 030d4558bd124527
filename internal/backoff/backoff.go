// Package backoff decides how long to wait before trying again.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Policy doubles its wait from Initial up to Max.
type Policy struct{ Initial, Max time.Duration }

// Wait returns the wait after the nth failure in a row, counted from 1. Jitter
// shortens it by up to a fifth, so it never exceeds Max.
func (p Policy) Wait(n int) time.Duration { return Jitter(p.Step(n), rand.Float64()) }

// Jitter shortens wait by up to a fifth: by nothing if share is 0, and by a fifth if it is 1.
func Jitter(wait time.Duration, share float64) time.Duration {
	return wait - time.Duration(share*float64(wait/5))
}

// Step is [Policy.Wait] without jitter.
func (p Policy) Step(n int) time.Duration {
	wait := min(p.Initial, p.Max)
	for ; n > 1 && 0 < wait && wait < p.Max; n-- {
		wait += min(wait, p.Max-wait) // doubles without overflow
	}
	return wait
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
