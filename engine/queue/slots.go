package queue

import (
	"context"
	"slices"
	"sync"
)

// slots are a synchronous queue's lanes. Callers get them in the order that
// they came, and no two that share a name hold one at the same time.
type slots struct {
	mu      sync.Mutex
	free    int
	inUse   map[string]bool
	waiting []*slotRequest
}

type slotRequest struct {
	names   []string
	granted chan struct{}
}

// slotNames returns the names under which a message takes a slot. What is empty gives none.
func slotNames(key, sourceID, dedupKey string) []string {
	names := []string{"key " + key, "id " + sourceID, "dedup " + dedupKey}
	return slices.DeleteFunc(names, func(name string) bool { return name == "key " || name == "id " || name == "dedup " })
}

func (s *slots) take(ctx context.Context, names []string) error {
	me := &slotRequest{names, make(chan struct{})}
	s.mu.Lock()
	s.waiting = append(s.waiting, me)
	s.grant()
	s.mu.Unlock()
	select {
	case <-me.granted:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.Index(s.waiting, me); at >= 0 {
		s.waiting = slices.Delete(s.waiting, at, at+1)
		return context.Cause(ctx)
	}
	return nil
}

func (s *slots) give(names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		delete(s.inUse, name)
	}
	s.free++
	s.grant()
}

func (s *slots) grant() {
	for i := 0; i < len(s.waiting) && s.free > 0; {
		r := s.waiting[i]
		if slices.ContainsFunc(r.names, func(name string) bool { return s.inUse[name] }) {
			i++
			continue
		}
		for _, name := range r.names {
			s.inUse[name] = true
		}
		s.free, s.waiting = s.free-1, slices.Delete(s.waiting, i, i+1)
		close(r.granted)
	}
}
