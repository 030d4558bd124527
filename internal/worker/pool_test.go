package worker

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestProgramsTakeTurnsAndSlowOnesLeaveASlotFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{size: 2}
		slow, other, quick := new(Program), new(Program), new(Program)
		slow.slow.Store(true)
		other.slow.Store(true)
		var served []string
		ask := func(ctx context.Context, name string, program *Program) {
			go func() {
				if p.acquire(ctx, program) == nil {
					served = append(served, name)
				}
			}()
			synctest.Wait()
		}
		release := func() {
			p.release(nil)
			synctest.Wait()
		}
		impatient, giveUp := context.WithCancel(t.Context())
		ask(t.Context(), "slow 1", slow)
		ask(t.Context(), "slow 2", slow)
		ask(impatient, "gone", slow)
		ask(t.Context(), "slow 3", slow)
		ask(t.Context(), "other", other)
		ask(t.Context(), "quick", quick)
		giveUp()
		for range 5 {
			release()
		}
		if want := []string{"slow 1", "quick", "slow 2", "other", "slow 3"}; !slices.Equal(served, want) || p.busy != 0 {
			t.Errorf("served %v with %d slots still busy, want %v", served, p.busy, want)
		}
	})
}
