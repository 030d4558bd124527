package devicetest

import (
	"context"
	"sync"

	"github.com/sluice-engine/sluice/devices"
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

func (s *state) CompareAndSet(_ context.Context, old, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.value != old && s.value != value {
		return devices.ErrStateChanged
	}
	s.value = value
	return nil
}
