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

const mb = devices.MB

// take returns a hold, and fails the test unless it came after the given wait.
func take(t *testing.T, a *Account, size devices.Size, wait time.Duration) devices.Hold {
	t.Helper()
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	hold, err := a.Take(ctx, size)
	if waited := time.Since(began); err != nil || waited < wait || waited > wait+patience/4 {
		t.Fatalf("%d bytes came after %s with %v, want after %s", size, waited, err, wait)
	}
	return hold
}

func TestALargeClaimIsNotPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Pool{limit: 10 * mb}
		first := take(t, p.Account(), 4*mb, 0)
		huge, later := p.Account().Ask(50*mb), p.Account().Ask(mb)
		if huge.Granted() || later.Granted() {
			t.Fatal("a claim did not wait for its turn")
		}
		if first.Release(); !huge.Granted() || later.Granted() {
			t.Fatal("the claim above the limit does not run alone")
		}
		if huge.Release(); !later.Granted() {
			t.Fatal("the last claim waits in an empty pool")
		}
	})
}

func TestOneAccountLeavesRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Pool{limit: 10 * mb}
		greedy := p.Account()
		take(t, greedy, 5*mb, 0)
		more := greedy.Ask(mb)
		take(t, p.Account(), 4*mb, 0)
		take(t, greedy, devices.KB, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := more.Wait(ctx); !errors.Is(err, devices.ErrBusy) {
			t.Fatalf("a claim beyond the share ended with %v", err)
		}
		if u := p.use(""); u.Used != 9*mb+devices.KB || u.Waiting != 0 {
			t.Fatalf("the pool is %+v", u)
		}
	})
}

func TestStuckHoldersStopNobodyForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Pool{limit: 10 * mb}
		take(t, p.Account(), 5*mb, 0)
		take(t, p.Account(), 5*mb, 0)
		healthy := p.Account()
		take(t, healthy, mb, patience).Release()
		take(t, healthy, mb, 0).Release()
		take(t, p.Account(), mb, 0)
		take(t, healthy, mb, overdraftTerm).Release()
		take(t, healthy, mb, 0)
	})
}

func TestEveryClaimIsServedWithinOneOverdraft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, largest = 10 * mb, 12 * mb
		p := &Pool{limit: limit}
		accounts := []*Account{p.Account(), p.Account(), p.Account(), p.Account(), p.Account()}
		var users sync.WaitGroup
		for user := range 20 {
			users.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(user)))
				for range 100 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					hold, err := accounts[user%len(accounts)].Take(ctx, largest>>random.IntN(14))
					if cancel(); err != nil {
						t.Error(err)
						return
					}
					if used := p.use("").Used; used > limit+largest {
						t.Errorf("%d bytes are in use", used)
					}
					time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
					hold.Release()
				}
			})
		}
		if users.Wait(); p.use("").Used != 0 {
			t.Errorf("the pool ends as %+v", p.use(""))
		}
	})
}
