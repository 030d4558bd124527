package backoff_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestWaitDoublesUpToMaxWithJitter(t *testing.T) {
	policy := backoff.Policy{Initial: time.Second, Max: 5 * time.Second}
	for n, full := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: 5 * time.Second, math.MaxInt: 5 * time.Second} {
		seen := map[time.Duration]bool{}
		for range 100 {
			wait := policy.Wait(n)
			seen[wait] = true
			if wait > full || wait < full-full/5 {
				t.Fatalf("wait %d is %v, want up to a fifth under %v", n, wait, full)
			}
		}
		if len(seen) == 1 {
			t.Errorf("wait %d has no jitter", n)
		}
	}
}

func TestWaitNeverPassesMaxOrOverflows(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		policy := backoff.Policy{
			Initial: time.Duration(rapid.Int64Min(0).Draw(t, "initial")),
			Max:     time.Duration(rapid.Int64Min(0).Draw(t, "max")),
		}
		if wait := policy.Wait(rapid.Int().Draw(t, "n")); wait < 0 || wait > policy.Max {
			t.Fatalf("got %v", wait)
		}
	})
}

func TestSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		start := time.Now()
		if !backoff.Sleep(ctx, time.Minute) || time.Since(start) != time.Minute {
			t.Errorf("a whole sleep ended after %v", time.Since(start))
		}
		if backoff.Sleep(ctx, time.Minute) || time.Since(start) != 90*time.Second {
			t.Errorf("an interrupted sleep ended after %v", time.Since(start))
		}
		if backoff.Sleep(ctx, 0) {
			t.Error("a sleep of 0 overlooked that its context had ended")
		}
	})
}
