package auth

import (
	"errors"
	"hash/maphash"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/proxy"
)

// A Limiter limits failed attempts to guess a secret, for each address and each user name, on one node.
type Limiter struct {
	mu sync.Mutex
	// started is the origin of the times in the tables.
	started           time.Time
	byAddress, byName *bucketTable
	// bySharedAddress has the further attempts of an address that may be a proxy's. See [Limiter.Attempt].
	bySharedAddress *bucketTable
	// byBearer is separate, so that a program with a wrong token does not stop people from signing in.
	byBearer    *bucketTable
	wrongTokens RecentSet
}

// NewLimiter returns a limiter that has seen no attempts.
func NewLimiter() *Limiter {
	return &Limiter{
		started:         time.Now(),
		byAddress:       newBucketTable(30, 10*time.Second),
		byName:          newBucketTable(10, time.Minute),
		bySharedAddress: newBucketTable(300, 10*time.Second),
		byBearer:        newBucketTable(30, 10*time.Second),
	}
}

// CheckBearer reports whether the request has the given token. Use it for tokens that a person chose,
// which could be guessed. An address that has no attempts left is refused even with the right token.
// A wrong token that is repeated counts once, because it is not a new guess.
func (l *Limiter) CheckBearer(w http.ResponseWriter, r *http.Request, token string) (bool, error) {
	given := BearerToken(r)
	if given == "" {
		return false, nil
	}
	b := bucket{l.byBearer, clientNetwork(r)}
	correct := SameToken(given, token)
	guess := Digest(b.key + " " + given)
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Since(l.started)
	if wait := b.wait(now); wait > 0 {
		return false, tooManyAttempts(w, wait)
	}
	if !correct && !l.wrongTokens.Has(guess) {
		l.wrongTokens.Add(guess)
		b.take(now)
	}
	return correct, nil
}

// Attempt runs check, unless the client's address or the user name has no attempts left. name may be empty.
// The attempt is counted first, so that concurrent requests gain nothing. It is refunded if check succeeds.
//
// Unless a trusted proxy has reported the address, it may be that of a proxy, and one person must not use it up for
// everyone. So it has a reserve of attempts, which only a name without recent failures can use.
func (l *Limiter) Attempt(w http.ResponseWriter, r *http.Request, name string, check func() error) error {
	taken, wait := l.take(r, access.UserName(name))
	if wait > 0 {
		return tooManyAttempts(w, wait)
	}
	err := check()
	if errors.Is(err, errs.ErrForbidden) && taken[0].table == l.bySharedAddress {
		return problem.New(http.StatusTooManyRequests, "%v; %v", err, tooManyAttempts(w, l.byName.interval))
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range taken {
		b.refund()
	}
	return nil
}

// take takes an attempt from the address and from the name, and returns their buckets in that order. If either has
// none left, it takes nothing and returns how long to wait.
func (l *Limiter) take(r *http.Request, name string) (taken []bucket, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Since(l.started)
	address := bucket{l.byAddress, clientNetwork(r)}
	taken = []bucket{address}
	wait = address.wait(now)
	if name != "" {
		user := bucket{l.byName, name}
		reserve := bucket{l.bySharedAddress, address.key}
		mayUseReserve := !proxy.ClientOf(r).Forwarded && user.untilFull(now) == 0
		if wait > 0 && mayUseReserve {
			taken = []bucket{reserve}
			wait = reserve.wait(now)
		}
		taken = append(taken, user)
		wait = max(wait, user.wait(now))
	}
	if wait > 0 {
		return nil, wait
	}
	for _, b := range taken {
		b.take(now)
	}
	return taken, 0
}

// A bucketTable is a token bucket for each key: a burst of attempts, and one more after each interval.
// Keys are hashed into a fixed table, so a flood of keys neither uses memory nor resets another key's bucket.
// Keys that collide share a bucket.
type bucketTable struct {
	burst    int
	interval time.Duration
	seed     maphash.Seed
	// fullAt is when each bucket will have its whole burst again.
	fullAt [1 << 16]time.Duration
}

func newBucketTable(burst int, interval time.Duration) *bucketTable {
	return &bucketTable{burst: burst, interval: interval, seed: maphash.MakeSeed()}
}

// A bucket is one key's entry in a table. Its methods need the limiter's lock.
type bucket struct {
	table *bucketTable
	key   string
}

func (b bucket) fullAt() *time.Duration {
	index := maphash.String(b.table.seed, b.key) % uint64(len(b.table.fullAt))
	return &b.table.fullAt[index]
}

// wait returns the time until the bucket has an attempt.
func (b bucket) wait(now time.Duration) time.Duration {
	return max(0, *b.fullAt()-now-time.Duration(b.table.burst-1)*b.table.interval)
}

// untilFull returns the time until the bucket has forgotten every attempt.
func (b bucket) untilFull(now time.Duration) time.Duration { return max(0, *b.fullAt()-now) }

func (b bucket) take(now time.Duration) { *b.fullAt() = max(*b.fullAt(), now) + b.table.interval }

func (b bucket) refund() { *b.fullAt() -= b.table.interval }

// clientNetwork returns the client's address. For IPv6 it returns the /64, because one customer usually has all of it.
func clientNetwork(r *http.Request) string {
	address := ClientAddress(r)
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network.String()
}

func tooManyAttempts(w http.ResponseWriter, wait time.Duration) error {
	seconds := int64(wait/time.Second) + 1
	w.Header().Set("Retry-After", strconv.FormatInt(seconds, 10))
	return problem.New(http.StatusTooManyRequests, "there have been too many failed attempts; wait %s", humanize.Count(seconds, "second"))
}
