package web

import (
	"crypto/sha256"
	"sync"
	"time"
)

const maxRecent = 10_000

// A fingerprint stands for a text that is not to be kept, such as a secret.
type fingerprint [sha256.Size]byte

func digest(text string) fingerprint { return sha256.Sum256([]byte(text)) }

// A recentSet holds what was added within [foldTime]. At [maxRecent] it forgets all.
type recentSet struct {
	mu    sync.Mutex
	added map[fingerprint]time.Time
}

func (s *recentSet) has(f fingerprint) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.added[f]) < foldTime
}

func (s *recentSet) add(f fingerprint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added == nil || len(s.added) >= maxRecent {
		s.added = map[fingerprint]time.Time{}
	}
	s.added[f] = time.Now()
}

func (s *recentSet) remove(f fingerprint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.added, f)
}
