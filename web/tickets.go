package web

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"
)

// tickets are the random codes of the links that a server prints. They are
// kept by digest, so a look-up's time tells nothing of them.
type tickets struct {
	limit int

	mu   sync.Mutex
	held map[fingerprint]ticket
}

type ticket struct {
	issued time.Time
	// life is 0 for a ticket that lasts as long as the server.
	life time.Duration
}

func (t ticket) expired() bool { return t.life > 0 && time.Since(t.issued) >= t.life }

func newTickets(limit int) *tickets {
	return &tickets{limit: limit, held: map[fingerprint]ticket{}}
}

// issue returns a new code. At the limit, the oldest makes room for it.
func (ts *tickets) issue(life time.Duration) string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	maps.DeleteFunc(ts.held, func(_ fingerprint, t ticket) bool { return t.expired() })
	if len(ts.held) >= ts.limit {
		delete(ts.held, slices.MinFunc(slices.Collect(maps.Keys(ts.held)), func(a, b fingerprint) int {
			return ts.held[a].issued.Compare(ts.held[b].issued)
		}))
	}
	code := rand.Text()
	ts.held[digest(code)] = ticket{time.Now(), life}
	return code
}

// valid reports whether code is good, and does not use it up.
func (ts *tickets) valid(code string) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, ok := ts.held[digest(code)]
	return ok && !t.expired()
}

func (ts *tickets) revoke(code string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.held, digest(code))
}
