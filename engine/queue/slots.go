package queue

import (
	"context"
	"slices"
	"sync"
)

// slots limit the concurrency of a synchronous queue. Callers get slots in arrival order.
// Each gives some names, such as its message's key. Two callers that share a name never have slots at the same time.
type slots struct {
	mu      sync.Mutex
	free    int
	inUse   map[string]bool
	waiting []*slotRequest
}

type slotRequest struct {
	names    []string
	acquired chan struct{}
}

// slotNames returns the names with which a message acquires a slot. An empty value gives no name.
func slotNames(key, sourceID, dedupKey string) []string {
	names := []string{"key " + key, "id " + sourceID, "dedup " + dedupKey}
	return slices.DeleteFunc(names, func(name string) bool { return name == "key " || name == "id " || name == "dedup " })
}

// acquire waits for a slot. Unless it returns an error, the caller must call release with the same names.
func (s *slots) acquire(ctx context.Context, names []string) error {
	request := &slotRequest{names: names, acquired: make(chan struct{})}
	s.mu.Lock()
	s.waiting = append(s.waiting, request)
	s.assign()
	s.mu.Unlock()
	select {
	case <-request.acquired:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if index := slices.Index(s.waiting, request); index >= 0 {
		s.waiting = slices.Delete(s.waiting, index, index+1)
		return context.Cause(ctx)
	}
	return nil // the slot was assigned just as ctx ended
}

func (s *slots) release(names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		delete(s.inUse, name)
	}
	s.free++
	s.assign()
}

// assign gives the free slots to the first waiting requests whose names are not in use. The caller must have the lock.
func (s *slots) assign() {
	for i := 0; i < len(s.waiting) && s.free > 0; {
		r := s.waiting[i]
		if slices.ContainsFunc(r.names, func(name string) bool { return s.inUse[name] }) {
			i++
			continue
		}
		for _, name := range r.names {
			s.inUse[name] = true
		}
		s.waiting = slices.Delete(s.waiting, i, i+1)
		s.free--
		close(r.acquired)
	}
}
