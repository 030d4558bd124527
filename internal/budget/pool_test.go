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

// take reserves memory, and fails the test unless it was granted after the given wait.
func take(t *testing.T, a *Account, size devices.Size, wait time.Duration) devices.Hold {
	t.Helper()
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reservation, err := a.Take(ctx, size)
	if waited := time.Since(began); err != nil || waited < wait || waited > wait+congestionTimeout/4 {
		t.Fatalf("%d bytes came after %s with %v, want after %s", size, waited, err, wait)
	}
	return reservation
}

func TestALargeReservationIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Pool{limit: 10 * mb}
		first := take(t, p.Account(), 4*mb, 0)
		huge, later := p.Account().Request(50*mb), p.Account().Request(mb)
		if huge.Granted() || later.Granted() {
			t.Fatal("a reservation was granted too early")
		}
		first.Release()
		if !huge.Granted() || later.Granted() {
			t.Fatal("the reservation above the limit does not run alone")
		}
		huge.Release()
		if !later.Granted() {
			t.Fatal("the last reservation waits in an empty pool")
		}
	})
}

func TestOneAccountLeavesMemoryForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Pool{limit: 10 * mb}
		greedy := p.Account()
		take(t, greedy, 5*mb, 0)
		more := greedy.Request(mb)
		take(t, p.Account(), 4*mb, 0)
		take(t, greedy, devices.KB, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := more.Wait(ctx); !errors.Is(err, devices.ErrBusy) {
			t.Fatalf("a reservation beyond the share ended with %v", err)
		}
		if u := p.stats(""); u.Used != 9*mb+devices.KB || u.Waiting != 0 {
			t.Fatalf("the pool is %+v", u)
		}
	})
}

func TestStuckReservationsBlockOthersOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Pool{limit: 10 * mb}
		take(t, p.Account(), 5*mb, 0)
		take(t, p.Account(), 5*mb, 0)
		healthy := p.Account()
		take(t, healthy, mb, congestionTimeout).Release()
		take(t, healthy, mb, 0).Release()
		take(t, p.Account(), mb, 0)
		take(t, healthy, mb, overcommitTimeout).Release()
		take(t, healthy, mb, 0)
	})
}

func TestEveryReservationIsGrantedWithinOneOvercommit(t *testing.T) {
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
					reservation, err := accounts[user%len(accounts)].Take(ctx, largest>>random.IntN(14))
					cancel()
					if err != nil {
						t.Error(err)
						return
					}
					if used := p.stats("").Used; used > limit+largest {
						t.Errorf("%d bytes are in use", used)
					}
					time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
					reservation.Release()
				}
			})
		}
		users.Wait()
		if p.stats("").Used != 0 {
			t.Errorf("the pool ends as %+v", p.stats(""))
		}
	})
}
