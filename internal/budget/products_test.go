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

func TestGrowingProductsAllFinishWithinOneOverdraft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, largest, users = 10 * mb, 30 * mb, 20
		p := &Products{limit: limit}
		var all sync.WaitGroup
		for user := range users {
			all.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(user)))
				ctx, usage := p.Open(t.Context())
				for range 20 {
					size := largest >> random.IntN(12)
					for range 4 {
						if err := Reserve(ctx, size/4); err != nil {
							t.Error(err)
						}
						time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
					}
					usage.Keep(size)
					if used := p.use().Used; used > limit+largest+users*2*Small {
						t.Errorf("%d bytes are in use", used)
					}
					usage.Release()
				}
			})
		}
		all.Wait()
		if use := p.use(); use.Used != 0 || p.overdrafts != 0 {
			t.Errorf("the pool ends as %+v, with %d overdrafts", use, p.overdrafts)
		}
	})
}

func TestOnlyOneOverdraftGrowsPastTheCeiling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Products{limit: 10 * mb}
		first, firstUsage := p.Open(t.Context())
		second, _ := p.Open(t.Context())
		if err := errors.Join(Reserve(first, 20*mb), Reserve(second, 20*mb), Reserve(first, 200*mb)); err != nil {
			t.Fatal(err)
		}
		if TryReserve(second, 200*mb) {
			t.Error("two overdrafts passed the ceiling")
		}
		firstUsage.Release()
		if !TryReserve(second, 200*mb) {
			t.Error("the second overdraft could not follow the first")
		}
	})
}

func TestAStuckOverdraftIsFollowedOnlyUpToTheCeiling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Products{limit: 10 * mb}
		reserve := func(size devices.Size) (time.Duration, error) {
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			ctx, _ = p.Open(ctx)
			err := Reserve(ctx, size)
			return time.Since(began), err
		}
		for i, want := range []time.Duration{0, overdraftTerm} {
			if waited, err := reserve(100 * mb); err != nil || waited != want {
				t.Fatalf("overdraft %d came after %v with %v, want after %v", i+1, waited, err, want)
			}
		}
		if _, err := reserve(100 * mb); !errors.Is(err, devices.ErrBusy) {
			t.Errorf("an overdraft above the ceiling ended with %v", err)
		}
		if waited, err := reserve(Small); err != nil || waited != 0 {
			t.Errorf("a small product came after %v with %v", waited, err)
		}
	})
}
