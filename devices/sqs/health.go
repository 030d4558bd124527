package sqs

import (
	"sync"
	"time"
)

// health joins the outcomes of polls and of calls on received messages. Good
// polls alone would hide that nothing can be deleted.
type health struct {
	report func(error)

	mu        sync.Mutex
	pollErr   error
	handleErr error
	// handleUntil ends a fault that no later call could disprove, because the
	// messages went to another consumer.
	handleUntil time.Time
}

func (h *health) polled(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pollErr = err
	h.update()
}

// handled takes the errors of one delete, renewal or release, whose messages
// are hidden for at most visibility.
func (h *health) handled(errs []error, visibility time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.handleErr
	h.handleErr, h.handleUntil = firstFault(errs), time.Now().Add(visibility+time.Minute)
	if before != nil || h.handleErr != nil {
		h.update()
	}
}

func (h *health) update() {
	if h.pollErr == nil && time.Now().Before(h.handleUntil) {
		h.report(h.handleErr)
		return
	}
	h.report(h.pollErr)
}
