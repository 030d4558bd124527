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
}

func (h *health) set(err error) { h.setAs("cause", err) }

// setAs logs the error under the given name.
func (h *health) setAs(name string, err error) {
	if err == nil && h.fault.Load() == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		if h.fault.Store(nil); h.warned {
			h.warned = false
			h.log.Info(h.well, "event", h.wellKind)
		}
		return
	}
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
	h.warned = false
}
