package engine

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// quietFor is the least time between two warnings about one thing.
const quietFor = time.Minute

// A Fault is why something cannot work, and since when.
type Fault struct {
	Cause string
	Since time.Time
}

// health follows whether something works. An outage gives one warning and one
// all-clear, however often it is met, and flapping gives a pair a minute.
type health struct {
	log *slog.Logger
	// sick and well are the texts of the two lines, and sickKind and wellKind their kinds of event.
	sick, well, sickKind, wellKind string
	fault                          atomic.Pointer[Fault]

	mu       sync.Mutex
	warned   bool
	warnedAt time.Time
	// doubtedAt is the time of the last doubtful failure, until none is known to wait. It holds back the all-clear.
	doubtedAt time.Time
	// doubtful says that the fault is such a failure.
	doubtful bool
}

func (h *health) set(err error) { h.setAs("cause", err) }

// setAs logs the error under the given name.
func (h *health) setAs(name string, err error) {
	if err == nil && h.fault.Load() == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.doubtful = false
	if err != nil {
		h.fail(name, err)
		return
	}
	h.fault.Store(nil)
	h.announceRecovery()
}

// setDoubtful is for a doubtful failure whose message waits in a queue.
func (h *health) setDoubtful(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.doubtful, h.doubtedAt = true, time.Now()
	h.fail("reason", err)
}

func (h *health) isDoubted() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.doubtedAt.IsZero()
}

// endDoubt notes that none of the doubtful failures from before a time still waits.
func (h *health) endDoubt(before time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.doubtedAt.Before(before) {
		h.doubtedAt = time.Time{}
		h.announceRecovery()
	}
}

// dropDoubtfulFault ends the fault, if it is a doubtful failure.
func (h *health) dropDoubtfulFault() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.doubtful {
		h.doubtful = false
		h.fault.Store(nil)
		h.announceRecovery()
	}
}

// announceRecovery logs the all-clear, if one is due. It is called with the lock held, as is fail.
func (h *health) announceRecovery() {
	if h.warned && h.fault.Load() == nil && h.doubtedAt.IsZero() {
		h.warned = false
		h.log.Info(h.well, "event", h.wellKind)
	}
}

func (h *health) fail(name string, err error) {
	now := time.Now()
	fault := &Fault{err.Error(), now}
	if last := h.fault.Load(); last != nil {
		fault.Since = last.Since
	}
	if h.fault.Store(fault); !h.warned && now.Sub(h.warnedAt) >= quietFor {
		h.warned, h.warnedAt = true, now
		h.log.Warn(h.sick, "event", h.sickKind, name, fault.Cause)
	}
}

// forget drops the fault without an all-clear, since nobody has seen it end.
func (h *health) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault.Store(nil)
	h.warned, h.doubtful, h.doubtedAt = false, false, time.Time{}
}
