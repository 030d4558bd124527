package queue

import (
	"container/heap"
	"time"

	"github.com/sluice-engine/sluice/repository"
)

// take returns up to count messages that may run now, and marks them running.
// Strands take turns, and one that is running gives no more. Only the first
// message may bring the total above maxBytes.
func (w *window) take(now time.Time, count int, maxBytes int64) []*entry {
	w.wake(now)
	var taken []*entry
	var bytes int64
	fits := func(e *entry) bool {
		return len(taken) < count && (w.ceiling == 0 || e.ID < w.ceiling) && (len(taken) == 0 || bytes+e.size() <= maxBytes) &&
			(w.runningBytes == 0 || w.runningBytes+e.size() <= w.maxRunningBytes)
	}
	for len(w.ready) > 0 && len(taken) < count {
		s := w.ready[0]
		if !s.running && len(s.waiting) > 0 && w.isDue(s.waiting[0], now) && !fits(s.waiting[0]) {
			break
		}
		w.ready[0], s.listed = nil, false
		if w.ready = w.ready[1:]; s.running || len(s.waiting) == 0 {
			continue
		}
		if first := s.waiting[0]; first.returned {
			first.returned = false
			if w.retryGap > 0 && !first.DueAt.IsZero() {
				w.sleep(s) // even if it is due, since retries are spaced as they wake
				continue
			}
		}
		for len(s.waiting) > 0 && w.isDue(s.waiting[0], now) && fits(s.waiting[0]) {
			e := s.waiting[0]
			s.waiting[0], s.waiting = nil, s.waiting[1:]
			w.idleBytes -= e.weight
			e.running, s.running, e.weight = true, true, e.size()
			w.runningBytes += e.weight
			taken, bytes = append(taken, e), bytes+e.weight
		}
		if s.running {
			w.list(s)
		} else {
			w.sleep(s)
		}
	}
	return taken
}

// sleep sets a strand aside until its first message is due. A stuck key keeps
// only that message in the window, so that many of them leave room for others.
func (w *window) sleep(s *strand) {
	if !w.strict {
		w.trim(s, 1)
		w.release(s.waiting[0])
	}
	s.alarm = s.waiting[0].DueAt
	if w.parked {
		w.toPark = append(w.toPark, alarm{s.alarm, s})
	} else {
		heap.Push(&w.sleeping, alarm{s.alarm, s})
	}
}

func (w *window) wake(now time.Time) {
	for len(w.sleeping) > 0 && !w.nextAlarm().After(now) {
		if a := heap.Pop(&w.sleeping).(alarm); a.strand.alarm.Equal(a.at) {
			a.strand.alarm = time.Time{}
			w.list(a.strand)
			w.nextRetry = now.Add(w.retryGap)
		}
	}
}

// fills reports whether what is ready to run would fill a batch.
func (w *window) fills(count int, bytes int64) bool {
	for _, s := range w.ready {
		if s.running {
			continue
		}
		for _, e := range s.waiting {
			if count, bytes = count-1, bytes-e.size(); count <= 0 || bytes <= 0 {
				return true
			}
		}
	}
	return false
}

// nextAlarm is when a sleeping strand is next due, or zero.
func (w *window) nextAlarm() time.Time {
	if len(w.sleeping) == 0 {
		return time.Time{}
	}
	if w.retryGap > 0 && w.nextRetry.After(w.sleeping[0].at) {
		return w.nextRetry
	}
	return w.sleeping[0].at
}

// finish ends the run of what one take returned. back has the next turn of
// each message that is still queued, and held the keys that an error now holds.
func (w *window) finish(taken []*entry, back []repository.Ref, held []string) {
	doubted := map[int64]bool{}
	for _, e := range taken {
		w.runningBytes -= e.weight
		delete(w.entries, e.ID)
		if e.again {
			back = append(back, e.Ref)
		}
		if e.strand.doubted && e.Key != "" {
			doubted[e.ID] = true
		}
	}
	for _, ref := range back {
		w.admit(&entry{Ref: ref, returned: true})
		if doubted[ref.ID] {
			held = append(held, ref.Key)
		}
	}
	for _, e := range taken {
		if s := e.strand; s.running {
			s.running, s.doubted = false, false
			w.list(s)
		}
	}
	for _, key := range held {
		w.reread(key)
	}
}

// upcoming returns waiting messages without a body, in about the order that
// they will run, to be read along with those that are needed now.
func (w *window) upcoming(now time.Time, needed []*entry) []*entry {
	count, bytes := w.readCount-len(needed), w.readBytes-w.idleBytes
	var strands []*strand
	if all := w.strands[""]; w.strict && all != nil && all.running && needed == nil {
		strands = append(strands, all)
	}
	for _, e := range needed {
		bytes -= e.size()
		if len(strands) == 0 || strands[len(strands)-1] != e.strand {
			strands = append(strands, e.strand)
		}
	}
	strands = append(w.ready[:min(len(w.ready), 2*w.readCount):min(len(w.ready), 2*w.readCount)], strands...)

	var next []*entry
	for depth := 0; len(strands) > 0 && depth < 2*w.readCount; depth++ {
		deeper := strands[:0:0]
		for _, s := range strands {
			if depth >= len(s.waiting) || s.waiting[depth].DueAt.After(now) {
				continue
			}
			deeper = append(deeper, s)
			if e := s.waiting[depth]; e.weight == 0 && e.parcel == nil && e.loading == nil {
				if bytes -= e.size(); len(next) >= count || bytes < 0 || w.idleBytes+e.size() > w.spareBytes {
					return next
				}
				w.hold(e)
				next = append(next, e)
			}
		}
		strands = deeper
	}
	return next
}
