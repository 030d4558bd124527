package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

func TestGrowingOutputsAllFinishWithinOneOvercommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, largest, users = 10 * mb, 30 * mb, 20
		p := &OutputPool{limit: limit}
		var all sync.WaitGroup
		for user := range users {
			all.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(user)))
				ctx, usage := p.NewUsage(t.Context())
				for range 20 {
					size := largest >> random.IntN(12)
					for range 4 {
						if err := Reserve(ctx, size/4); err != nil {
							t.Error(err)
						}
						time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
					}
					usage.EndCall(size)
					if used := p.stats().Used; used > limit+largest+users*2*SmallOutput {
						t.Errorf("%d bytes are in use", used)
					}
					usage.Release()
				}
			})
		}
		all.Wait()
		if use := p.stats(); use.Used != 0 || p.overcommits != 0 {
			t.Errorf("the pool ends as %+v, with %d overcommits", use, p.overcommits)
		}
	})
}

func TestOnlyOneOvercommitGrowsPastTheCeiling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &OutputPool{limit: 10 * mb}
		first, firstUsage := p.NewUsage(t.Context())
		second, _ := p.NewUsage(t.Context())
		if err := errors.Join(Reserve(first, 20*mb), Reserve(second, 20*mb), Reserve(first, 200*mb)); err != nil {
			t.Fatal(err)
		}
		if TryReserve(second, 200*mb) {
			t.Error("two overcommits passed the ceiling")
		}
		firstUsage.Release()
		if !TryReserve(second, 200*mb) {
			t.Error("the second overcommit could not follow the first")
		}
	})
}

func TestAStuckOvercommitIsFollowedOnlyUpToTheCeiling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &OutputPool{limit: 10 * mb}
		reserve := func(size devices.Size) (time.Duration, error) {
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			ctx, _ = p.NewUsage(ctx)
			err := Reserve(ctx, size)
			return time.Since(began), err
		}
		for i, want := range []time.Duration{0, overcommitTimeout} {
			if waited, err := reserve(100 * mb); err != nil || waited != want {
				t.Fatalf("overcommit %d came after %v with %v, want after %v", i+1, waited, err, want)
			}
		}
		if _, err := reserve(100 * mb); !errors.Is(err, devices.ErrBusy) {
			t.Errorf("an overcommit above the ceiling ended with %v", err)
		}
		if waited, err := reserve(SmallOutput); err != nil || waited != 0 {
			t.Errorf("a small output came after %v with %v", waited, err)
		}
	})
}
