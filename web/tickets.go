package web

import (
	"crypto/rand"
	"crypto/sha256"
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
	held map[[sha256.Size]byte]ticket
}

type ticket struct {
	issued time.Time
	terms
}

type terms struct {
	// life is 0 for a ticket that lasts as long as the server.
	life time.Duration
	once bool
}

func (t ticket) expired() bool { return t.life > 0 && time.Since(t.issued) >= t.life }

func newTickets(limit int) *tickets {
	return &tickets{limit: limit, held: map[[sha256.Size]byte]ticket{}}
}

// issue returns a new code. At the limit, the oldest makes room for it.
func (ts *tickets) issue(t terms) string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	maps.DeleteFunc(ts.held, func(_ [sha256.Size]byte, t ticket) bool { return t.expired() })
	if len(ts.held) >= ts.limit {
		delete(ts.held, slices.MinFunc(slices.Collect(maps.Keys(ts.held)), func(a, b [sha256.Size]byte) int {
			return ts.held[a].issued.Compare(ts.held[b].issued)
		}))
	}
	code := rand.Text()
	ts.held[digest(code)] = ticket{time.Now(), t}
	return code
}

// redeem reports whether code is good, and spends it if it is good only once.
func (ts *tickets) redeem(code string) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	key := digest(code)
	t, ok := ts.held[key]
	if t.once {
		delete(ts.held, key)
	}
	return ok && !t.expired()
}

func (ts *tickets) revoke(code string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.held, digest(code))
}

func digest(secret string) [sha256.Size]byte { return sha256.Sum256([]byte(secret)) }
