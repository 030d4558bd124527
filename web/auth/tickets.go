package auth

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"
)

// Tickets are the random codes of the links that a server prints. They are stored by digest, so the duration of a
// look-up reveals nothing about them.
type Tickets struct {
	limit int

	mu       sync.Mutex
	byDigest map[Fingerprint]ticket
}

type ticket struct {
	issued time.Time
	// lifetime is 0 for a ticket that lasts as long as the server runs.
	lifetime time.Duration
}

func (t ticket) expired() bool { return t.lifetime > 0 && time.Since(t.issued) >= t.lifetime }

// NewTickets returns an empty set that keeps at most limit tickets.
func NewTickets(limit int) *Tickets {
	return &Tickets{limit: limit, byDigest: map[Fingerprint]ticket{}}
}

// Issue returns a new code. A lifetime of 0 never expires. At the limit, the oldest ticket is dropped.
func (ts *Tickets) Issue(lifetime time.Duration) string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	maps.DeleteFunc(ts.byDigest, func(_ Fingerprint, t ticket) bool { return t.expired() })
	if len(ts.byDigest) >= ts.limit {
		delete(ts.byDigest, slices.MinFunc(slices.Collect(maps.Keys(ts.byDigest)), func(a, b Fingerprint) int {
			return ts.byDigest[a].issued.Compare(ts.byDigest[b].issued)
		}))
	}
	code := rand.Text()
	ts.byDigest[Digest(code)] = ticket{time.Now(), lifetime}
	return code
}

// Valid reports whether code was issued and has not expired. The code stays valid.
func (ts *Tickets) Valid(code string) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, ok := ts.byDigest[Digest(code)]
	return ok && !t.expired()
}

// Revoke makes code invalid.
func (ts *Tickets) Revoke(code string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byDigest, Digest(code))
}
