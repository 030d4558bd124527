package filesys

import (
	"sync"
	"time"
)

// maxSweptFolders limits how many folders' sweep times are remembered.
const maxSweptFolders = 4096

// Sweeps has the time at which each folder was last searched for abandoned temporary files.
// It is safe for concurrent use.
type Sweeps struct {
	mu    sync.Mutex
	times map[string]time.Time
}

// Start reports whether a sweep of the folder is due, and if so records that it starts now.
func (s *Sweeps) Start(folder string, interval time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.times[folder]) < interval {
		return false
	}
	if s.times == nil || len(s.times) >= maxSweptFolders {
		s.times = map[string]time.Time{}
	}
	s.times[folder] = time.Now()
	return true
}
