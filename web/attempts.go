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
	// byBearer is apart, so that a program with a wrong token keeps nobody from signing in.
	byBearer    allowance
	wrongTokens recentSet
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
	a.byBearer.burst, a.byBearer.interval, a.byBearer.seed = 30, 10*time.Second, maphash.MakeSeed()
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

// wait is how long it is until the key has a try.
func (c charge) wait(now time.Duration) time.Duration {
	return max(0, *c.slot()-now-time.Duration(c.burst-1)*c.interval)
}

func (c charge) spend(now time.Duration) { *c.slot() = max(*c.slot(), now) + c.interval }

// subscriber is the client's address, or its /64 in IPv6, since one subscriber has all of that.
func subscriber(r *http.Request) string {
	network, _ := clientAddress(r).Prefix(min(clientAddress(r).BitLen(), 64))
	return network.String()
}

func tooManyTries(w http.ResponseWriter, wait time.Duration) error {
	seconds := int64(wait/time.Second) + 1
	w.Header().Set("Retry-After", strconv.FormatInt(seconds, 10))
	return refuse(http.StatusTooManyRequests, "there have been too many failed tries; wait %s", formatCount(seconds, "second"))
}

// bears reports whether the request has a token that a person chose, and so
// one that could be guessed. An address that is out of tries is refused even
// with the right one. A wrong token that is repeated is no new guess, and counts once.
func (a *attempts) bears(w http.ResponseWriter, r *http.Request, token string) (bool, error) {
	if bearer(r) == "" {
		return false, nil
	}
	c, right := charge{&a.byBearer, subscriber(r)}, sameToken(bearer(r), token)
	guess := digest(c.key + " " + bearer(r))
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Since(a.began)
	if wait := c.wait(now); wait > 0 {
		return false, tooManyTries(w, wait)
	}
	if !right && !a.wrongTokens.has(guess) {
		a.wrongTokens.add(guess)
		c.spend(now)
	}
	return right, nil
}

// try runs check unless the address or the name, if there is one, is out of
// tries. A try is taken first, so that many at once gain nothing, and is given back if it succeeds.
func (a *attempts) try(w http.ResponseWriter, r *http.Request, name string, check func() error) error {
	charges := []charge{{&a.byAddress, subscriber(r)}}
	if name = engine.UserName(name); name != "" {
		charges = append(charges, charge{&a.byName, name})
	}
	if wait := a.take(charges); wait > 0 {
		return tooManyTries(w, wait)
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
		wait = max(wait, c.wait(now))
	}
	if wait == 0 {
		for _, c := range charges {
			c.spend(now)
		}
	}
	return wait
}
