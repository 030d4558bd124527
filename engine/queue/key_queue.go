package queue

import (
	"time"

	"github.com/sluice-engine/sluice/repository/messages"
)

// A keyQueue is the waiting entries of one key, in id order. They must run one after another.
// Outside strict order, each message without a key has a key queue of its own.
//
// So that one busy key cannot fill the window, a key queue is truncated: it drops its last
// entries, and leaves those messages in the database. A refill reads them again later.
type keyQueue struct {
	key     string
	waiting []*entry
	// running says that a lane has entries of this key, or has reserved it.
	running bool
	// rereadWhileRunning says that the key was reread while it was running, so it may have been paused.
	rereadWhileRunning bool
	// isReady and awaitsRefill say that the key queue is in the window's lists ready and needsRefill.
	isReady, awaitsRefill bool
	// lastTake is the window's count of takes when it last took an entry of this key, or 0.
	lastTake int64
	// wakeAt is when a sleeping key queue is due. It is zero for any other.
	wakeAt time.Time
	// pacer is the one whose list the key queue has last joined, or nil.
	pacer *pacer

	// truncated says that the key's messages after the position truncatedAfter are only in the database.
	// lastDropped is the highest position among them that the window has seen.
	truncated                   bool
	truncatedAfter, lastDropped int64
	// generation rises whenever entries are dropped. A refill from an earlier generation is out of date.
	generation int
}

func (kq *keyQueue) truncateAfter(after int64) {
	kq.truncated = true
	kq.truncatedAfter = after
	kq.generation++
}

// isSleeping reports whether an alarm is set for the key queue's first entry, which must exist.
func (kq *keyQueue) isSleeping() bool {
	return !kq.wakeAt.IsZero() && kq.wakeAt.Equal(kq.waiting[0].DueAt)
}

// keyQueueOf returns the key queue for a message with the given key, and creates it if needed.
func (w *window) keyQueueOf(key string) *keyQueue {
	if w.strict {
		key = ""
	} else if key == "" {
		return new(keyQueue)
	}
	kq := w.keyQueues[key]
	if kq == nil {
		kq = &keyQueue{key: key}
		w.keyQueues[key] = kq
	}
	return kq
}

// trim truncates a key queue to its first n entries.
func (w *window) trim(kq *keyQueue, n int) {
	if len(kq.waiting) <= n {
		return
	}
	kq.truncateAfter(kq.waiting[n].Position() - 1)
	kq.lastDropped = max(kq.lastDropped, kq.waiting[len(kq.waiting)-1].Position())
	w.drop(kq, n)
}

// drop removes all but the first n entries of a key queue from the window.
func (w *window) drop(kq *keyQueue, n int) {
	for _, e := range kq.waiting[n:] {
		w.dropBody(e)
		delete(w.entries, e.ID)
	}
	clear(kq.waiting[n:])
	kq.waiting = kq.waiting[:n]
}

// A refill is a read of the next messages of one truncated key queue.
type refill struct {
	keyQueue   *keyQueue
	generation int
	messages.Range
}

// nextRefill returns the next refill, or false if no key queue needs one.
func (w *window) nextRefill() (refill, bool) {
	for len(w.needsRefill) > 0 {
		kq := w.needsRefill[0]
		w.needsRefill = w.needsRefill[1:]
		kq.awaitsRefill = false
		if kq.truncated && len(kq.waiting) < w.perKey {
			limit := min(w.perKey-len(kq.waiting), max(w.room(), w.perKey/8))
			r := messages.Range{Key: kq.key, After: kq.truncatedAfter, Limit: limit}
			return refill{keyQueue: kq, generation: kq.generation, Range: r}, true
		}
	}
	return refill{}, false
}

// applyRefill adds the page that a refill has read, unless the refill is out of date.
func (w *window) applyRefill(request refill, page messages.Page) {
	kq := request.keyQueue
	if kq.generation == request.generation {
		kq.truncatedAfter = page.Through
		moreInRange := page.More && page.Through < w.position
		// A blocked key needs no more refills, because it is reread when it is released.
		kq.truncated = !page.Blocked && (moreInRange || kq.lastDropped > page.Through)
		running := kq.running
		kq.running = true // keeps admit from listing it before the whole page is added
		for _, ref := range page.Refs {
			w.admit(&entry{Ref: ref})
		}
		kq.running = running
	}
	w.updateLists(kq)
}

// updateLists must follow each change to a key queue. It lists the key queue for
// a refill or as ready, if it needs either, and deletes it if it is empty.
func (w *window) updateLists(kq *keyQueue) {
	if kq.truncated && !kq.awaitsRefill && kq.wakeAt.IsZero() && len(kq.waiting) <= w.refillThreshold() {
		kq.awaitsRefill = true
		w.needsRefill = append(w.needsRefill, kq)
	}
	switch {
	case kq.running:
		// It is listed again when its lane finishes.
	case len(kq.waiting) == 0:
		if !kq.truncated && w.keyQueues[kq.key] == kq {
			delete(w.keyQueues, kq.key)
		}
	case !kq.isReady && !kq.isSleeping():
		kq.isReady = true
		kq.wakeAt = time.Time{}
		w.ready = append(w.ready, kq)
	}
}

// refillThreshold returns the length at which a truncated key queue is refilled. A full window refills only empty ones.
func (w *window) refillThreshold() int {
	if w.room() <= 0 {
		return 0
	}
	return w.perKey / 2
}
