package worker

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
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
				if p.acquire(ctx, program, 0) == nil {
					served = append(served, name)
				}
			}()
			synctest.Wait()
		}
		release := func() {
			p.release(p.running[0], nil)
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

func TestAProgramThatIsNotYetKnownToBeSlowLeavesASlotFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, endless := &pool{size: 2}, new(Program)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if p.acquire(ctx, endless, 0) != nil || p.acquire(ctx, endless, 0) == nil {
			t.Fatal("a program did not get exactly one of two slots")
		}
		if err := p.acquire(t.Context(), new(Program), 0); err != nil {
			t.Error(err)
		}
	})
}

func TestASlotIsKeptForTheBodyThatItsWorkerHasParsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, program := &pool{size: 1, idleTimeout: time.Hour, keepSlotFor: time.Second}, new(Program)
		w := &process{bodyID: 7}
		waited := func(body uint64) time.Duration {
			began := time.Now()
			if err := p.acquire(t.Context(), program, body); err != nil {
				t.Fatal(err)
			}
			p.idle = nil
			p.release(program, w)
			return time.Since(began)
		}
		got := []time.Duration{waited(7), waited(7), waited(8)}
		if want := []time.Duration{0, 0, time.Second}; !slices.Equal(got, want) {
			t.Errorf("the jobs waited %v, want %v", got, want)
		}
	})
}
