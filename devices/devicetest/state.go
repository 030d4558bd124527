package devicetest

import (
	"context"
	"sync"
)

// state is a [devices.State] in memory.
type state struct {
	mu    sync.Mutex
	value string
}

func (s *state) Load(context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value, nil
}

func (s *state) Save(_ context.Context, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value = value
	return nil
}
