package web

import (
	"hash/maphash"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine"
)

// attempts limits failed tries at a secret, for each address and each name, on one node.
type attempts struct {
	mu                sync.Mutex
	began             time.Time
	byAddress, byName allowance
}

// An allowance gives each key a burst of tries, and one more at each interval.
// Keys are hashed into a fixed table, so no flood of them takes memory or
// pushes another key's debt out. Two keys that collide share an allowance.
type allowance struct {
	burst    int
	interval time.Duration
	seed     maphash.Seed
	// clearAt is when each slot will have its whole burst again.
	clearAt [1 << 16]time.Duration
}

func newAttempts() *attempts {
	a := &attempts{began: time.Now()}
	a.byAddress.burst, a.byAddress.interval, a.byAddress.seed = 30, 10*time.Second, maphash.MakeSeed()
	a.byName.burst, a.byName.interval, a.byName.seed = 10, time.Minute, maphash.MakeSeed()
	return a
}

// A charge is one try against one key.
type charge struct {
	*allowance
	key string
}

func (c charge) slot() *time.Duration {
	return &c.clearAt[maphash.String(c.seed, c.key)%uint64(len(c.clearAt))]
}

// try runs check unless the address or the name, if there is one, is out of
// tries. A try is taken first, so that many at once gain nothing, and is given back if it succeeds.
func (a *attempts) try(w http.ResponseWriter, r *http.Request, name string, check func() error) error {
	// One subscriber has a whole /64 of IPv6.
	network, _ := clientAddress(r).Prefix(min(clientAddress(r).BitLen(), 64))
	charges := []charge{{&a.byAddress, network.String()}}
	if name = engine.UserName(name); name != "" {
		charges = append(charges, charge{&a.byName, name})
	}
	if wait := a.take(charges); wait > 0 {
		seconds := int64(wait/time.Second) + 1
		w.Header().Set("Retry-After", strconv.FormatInt(seconds, 10))
		return refuse(http.StatusTooManyRequests, "there have been too many failed tries; wait %s", formatCount(seconds, "second"))
	}
	if err := check(); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range charges {
		*c.slot() -= c.interval
	}
	return nil
}

// take makes all the charges, or none and says how long to wait.
func (a *attempts) take(charges []charge) (wait time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Since(a.began)
	for _, c := range charges {
		wait = max(wait, *c.slot()-now-time.Duration(c.burst-1)*c.interval)
	}
	if wait == 0 {
		for _, c := range charges {
			*c.slot() = max(*c.slot(), now) + c.interval
		}
	}
	return wait
}
