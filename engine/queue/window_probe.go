package queue

import (
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// blocksOthers reports whether a message is the first of its strand, and later ones may be waiting behind it.
func (w *window) blocksOthers(id int64) bool {
	e := w.entries[id]
	if e == nil || e.running {
		return false
	}
	s := e.strand
	return !s.running && s.waiting[0] == e && (len(s.waiting) > 1 || s.spilled)
}

// reserve keeps other lanes from a waiting message's strand, until unreserve gets the result.
// That is an entry which stands for no message.
func (w *window) reserve(id int64) *entry {
	s := w.entries[id].strand
	s.running = true
	reservation := &entry{Ref: repository.Ref{ID: -id}, strand: s, running: true}
	w.entries[reservation.ID] = reservation
	return reservation
}

func (w *window) unreserve(reservation *entry) {
	var reread []string
	if s := reservation.strand; s.doubted {
		reread = []string{s.key}
	}
	w.finish([]*entry{reservation}, nil, reread)
}

// takeAhead marks a message as running out of its turn, whether it is in the window or not.
// It returns nil if a lane has the message.
func (w *window) takeAhead(ref repository.Ref) *entry {
	if known := w.entries[ref.ID]; known != nil {
		if known.running {
			return nil
		}
		w.release(known)
		s := known.strand
		s.waiting = slices.DeleteFunc(s.waiting, func(e *entry) bool { return e == known })
		s.alarm = time.Time{}
		w.list(s)
	}
	e := &entry{Ref: ref, strand: &strand{running: true}, running: true}
	e.weight = e.size()
	w.runningBytes += e.weight
	w.entries[ref.ID] = e
	w.furthest = max(w.furthest, ref.ID) // so that no read under way takes it for untouched
	return e
}
