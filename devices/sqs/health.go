package sqs

import (
	"slices"
	"sync"
	"time"
)

// health joins the outcomes of polls, of calls on received messages, and of reads from S3. Good
// polls alone would hide that nothing can be deleted.
type health struct {
	report func(error)

	mu        sync.Mutex
	pollErr   error
	handleErr error
	// handleUntil ends a fault that no later call could disprove, because the
	// messages went to another consumer.
	handleUntil time.Time
	// unreadable has the holds that wait for a bucket, oldest first.
	unreadable []bucketWait
}

type bucketWait struct {
	hold *hold
	err  error
}

// waitsForBucket notes why a hold's messages cannot be read, or with nil that they no longer wait.
func (h *health) waitsForBucket(held *hold, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.unreadable, func(w bucketWait) bool { return w.hold == held })
	switch {
	case i < 0 && err != nil:
		h.unreadable = append(h.unreadable, bucketWait{held, err})
	case err != nil:
		h.unreadable[i].err = err
	case i >= 0:
		h.unreadable = slices.Delete(h.unreadable, i, i+1)
	}
	h.update()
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
	err := h.pollErr
	if err == nil && time.Now().Before(h.handleUntil) {
		err = h.handleErr
	}
	if err == nil && len(h.unreadable) > 0 {
		err = h.unreadable[0].err
	}
	h.report(err)
}
