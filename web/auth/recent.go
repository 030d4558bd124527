package auth

import (
	"sync"
	"time"
)

const (
	// recentWindow is how long a RecentSet remembers an entry.
	recentWindow = 10 * time.Minute
	maxRecent    = 10_000
)

// A RecentSet remembers the fingerprints that were added in the last 10 minutes.
// When it reaches 10,000 entries it forgets them all. The zero value is an empty set.
type RecentSet struct {
	mu    sync.Mutex
	added map[Fingerprint]time.Time
}

// Has reports whether f was added recently.
func (s *RecentSet) Has(f Fingerprint) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.added[f]) < recentWindow
}

// Add adds f, or renews it.
func (s *RecentSet) Add(f Fingerprint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added == nil || len(s.added) >= maxRecent {
		s.added = map[Fingerprint]time.Time{}
	}
	s.added[f] = time.Now()
}

// Remove forgets f.
func (s *RecentSet) Remove(f Fingerprint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.added, f)
}
