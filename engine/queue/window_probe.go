package queue

import (
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// blocksOthers reports whether a message is the first of its key queue, and later ones may be waiting for it.
func (w *window) blocksOthers(id int64) bool {
	e := w.entries[id]
	if e == nil || e.running {
		return false
	}
	kq := e.keyQueue
	return !kq.running && kq.waiting[0] == e && (len(kq.waiting) > 1 || kq.truncated)
}

// reserve keeps other lanes away from a waiting message's key queue, until unreserve is called with the result.
// The result is a running entry with a negative id. It represents no message, but keeps the key queue through a rewind.
func (w *window) reserve(id int64) *entry {
	kq := w.entries[id].keyQueue
	kq.running = true
	reservation := &entry{Ref: record.Ref{ID: -id}, keyQueue: kq, running: true}
	w.entries[reservation.ID] = reservation
	return reservation
}

func (w *window) unreserve(reservation *entry) {
	var reread []string
	if kq := reservation.keyQueue; kq.rereadWhileRunning {
		reread = []string{kq.key}
	}
	w.finish([]*entry{reservation}, nil, reread)
}

// takeOutOfOrder marks a message as running, whatever its position, and even if it is not in the window.
// It returns nil if the message is running already.
func (w *window) takeOutOfOrder(ref record.Ref) *entry {
	if known := w.entries[ref.ID]; known != nil {
		if known.running {
			return nil
		}
		w.dropBody(known)
		kq := known.keyQueue
		kq.waiting = slices.DeleteFunc(kq.waiting, func(e *entry) bool { return e == known })
		kq.wakeAt = time.Time{}
		w.updateLists(kq)
	}
	e := &entry{Ref: ref, keyQueue: &keyQueue{running: true}, running: true}
	e.countedBytes = e.size()
	w.runningBytes += e.countedBytes
	w.entries[ref.ID] = e
	w.furthest = max(w.furthest, ref.Position()) // so that a read in progress does not mark it as untouched
	return e
}
