package queue

import (
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// take returns up to count entries that may run now, and marks them as running. It serves the key
// queues in rotation, and skips those that are running. The total size is at most maxBytes,
// unless the first entry alone is larger.
func (w *window) take(now time.Time, count int, maxBytes int64) []*entry {
	w.wake(now)
	var taken []*entry
	var bytes int64
	fits := func(e *entry) bool {
		beforeHold := w.firstHold == 0 || e.Position() < w.firstHold
		fitsBatch := len(taken) == 0 || bytes+e.size() <= maxBytes
		fitsLanes := w.runningBytes == 0 || w.runningBytes+e.size() <= w.maxRunningBytes
		return len(taken) < count && beforeHold && fitsBatch && fitsLanes
	}
	for len(w.ready) > 0 && len(taken) < count {
		kq := w.ready[0]
		hasWork := !kq.running && len(kq.waiting) > 0
		if hasWork && w.isDue(kq.waiting[0], now) && !fits(kq.waiting[0]) {
			break // it stays first, so that smaller messages cannot starve it
		}
		w.ready[0] = nil
		w.ready = w.ready[1:]
		kq.isReady = false
		if !hasWork {
			continue
		}
		if first := kq.waiting[0]; first.returned {
			first.returned = false
			if w.retryGap > 0 && !first.DueAt.IsZero() {
				w.sleep(kq) // even if it is due, because wake keeps the gap between retries
				continue
			}
		}
		for len(kq.waiting) > 0 && w.isDue(kq.waiting[0], now) && fits(kq.waiting[0]) && w.paceAllows(kq.waiting[0], now) {
			e := w.takeFirst(kq)
			w.notePacedStart(e, now)
			taken = append(taken, e)
			bytes += e.countedBytes
			if w.mustPassFirst(e) {
				break
			}
		}
		switch {
		case kq.running:
			w.updateLists(kq)
		case w.isDue(kq.waiting[0], now):
			w.awaitPace(kq)
		default:
			w.sleep(kq)
		}
	}
	return taken
}

// mustPassFirst reports whether the later entries of a key queue must stay out of an entry's batch. That is so for
// a fix or a requeued message under on_error: hold. They may have been held behind it, and must stay so if it fails again.
func (w *window) mustPassFirst(e *entry) bool {
	return w.holdsOnError && (e.Requeued || e.FixPosition != 0)
}

// takeFirst removes the first entry from a key queue, and marks both as running.
func (w *window) takeFirst(kq *keyQueue) *entry {
	e := kq.waiting[0]
	kq.waiting[0] = nil
	kq.waiting = kq.waiting[1:]
	kq.running = true
	w.takes++
	kq.lastTake = w.takes
	e.running = true
	w.waitingBytes -= e.countedBytes
	e.countedBytes = e.size()
	w.runningBytes += e.countedBytes
	return e
}

// fillsBatch reports whether what is ready to run would fill a batch, or has an entry that ends one.
func (w *window) fillsBatch(count int, bytes int64) bool {
	for _, kq := range w.ready {
		if kq.running {
			continue
		}
		for _, e := range kq.waiting {
			count--
			bytes -= e.size()
			if count <= 0 || bytes <= 0 || w.mustPassFirst(e) {
				return true
			}
		}
	}
	return false
}

// finish removes the entries that one call of take returned, and lets their keys run again. stillQueued has the
// current version of each of them that is still queued. rereadKeys lists the keys that may now be held or paused.
func (w *window) finish(taken []*entry, stillQueued []record.Ref, rereadKeys []string) {
	mayBePaused := map[int64]bool{}
	for _, e := range taken {
		w.runningBytes -= e.countedBytes
		delete(w.entries, e.ID)
		if e.requeued {
			ref := e.Ref
			ref.Requeued = true
			stillQueued = append(stillQueued, ref)
		}
		if e.keyQueue.rereadWhileRunning && e.Key != "" {
			mayBePaused[e.ID] = true
		}
	}
	for _, ref := range stillQueued {
		w.admit(&entry{Ref: ref, returned: true})
		if mayBePaused[ref.ID] {
			rereadKeys = append(rereadKeys, ref.Key)
		}
	}
	for _, e := range taken {
		if kq := e.keyQueue; kq.running {
			kq.running = false
			kq.rereadWhileRunning = false
			w.updateLists(kq)
			w.restoreRotation(kq)
		}
	}
	for _, key := range rereadKeys {
		w.reread(key)
	}
}

// maxRestored limits how many places [window.restoreRotation] moves a key queue.
const maxRestored = 256

// restoreRotation moves a key queue that has just become ready ahead of those that were taken after it and finished
// sooner. Otherwise the keys would get shuffled, and each read and commit would have scattered ids, which costs far more.
func (w *window) restoreRotation(kq *keyQueue) {
	last := len(w.ready) - 1
	if last < 0 || w.ready[last] != kq {
		return
	}
	place := last
	for place > max(0, last-maxRestored) && w.ready[place-1].lastTake > kq.lastTake {
		place--
	}
	copy(w.ready[place+1:], w.ready[place:last])
	w.ready[place] = kq
}

// upcoming chooses waiting entries whose bodies should be read together with those of the needed ones,
// roughly in the order in which they will run. It adds their sizes to waitingBytes.
func (w *window) upcoming(now time.Time, needed []*entry) []*entry {
	count := w.readCount - len(needed)
	bytes := w.readBytes - w.waitingBytes
	var queues []*keyQueue
	all := w.keyQueues[""]
	if w.strict && all != nil && all.running && needed == nil {
		queues = append(queues, all)
	}
	for _, e := range needed {
		bytes -= e.size()
		if len(queues) == 0 || queues[len(queues)-1] != e.keyQueue {
			queues = append(queues, e.keyQueue)
		}
	}
	firstReady := w.ready[:min(len(w.ready), 2*w.readCount)]
	queues = append(slices.Clip(firstReady), queues...)

	// Take the first entry of each key queue, then the second of each, and so on.
	var next []*entry
	for depth, seen := 0, 0; len(queues) > 0 && seen < 2*w.readCount; depth++ {
		var deeper []*keyQueue
		for _, kq := range queues {
			if depth >= len(kq.waiting) || kq.waiting[depth].DueAt.After(now) {
				continue
			}
			deeper = append(deeper, kq)
			e := kq.waiting[depth]
			if e.countedBytes == 0 && e.item == nil && e.loading == nil {
				bytes -= e.size()
				if len(next) >= count || bytes < 0 || w.waitingBytes+e.size() > w.reservedBytes {
					return next
				}
				w.countBody(e)
				next = append(next, e)
			}
		}
		seen += len(deeper)
		queues = deeper
	}
	return next
}
