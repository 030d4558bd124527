package queue

import (
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// A job with a rate queues its messages at that rate, but they pile up while a partner is down or the queue is paused.
// So each such message also has the job's pace, and the window keeps a gap between their attempts.
// A message that waits for its pace stays first in its key queue, so the order does not change.

// paceCatchUp is how much lost time a pace makes up for. Without it, timers and commits would limit a high rate.
const paceCatchUp = 20 * time.Millisecond

// A pacer spaces the attempts of one job's messages.
type pacer struct {
	gap time.Duration
	// next is the earliest time of the next attempt.
	next time.Time
	// waiting lists the key queues whose first message waits for the pacer, longest first.
	waiting []*keyQueue
}

// due returns the time from which attempts may be started now.
func (p *pacer) due(now time.Time) time.Time {
	if earliest := now.Add(-paceCatchUp); p.next.Before(earliest) {
		return earliest
	}
	return p.next
}

// paceAllows reports whether an entry has no pace, or its pace lets it start now.
func (w *window) paceAllows(e *entry, now time.Time) bool {
	if e.Pace == (record.Pace{}) {
		return true
	}
	p := w.pacers[e.Pace]
	return p == nil || !p.next.After(now)
}

// notePacedStart counts the start of an entry against its pace, if it has one.
func (w *window) notePacedStart(e *entry, now time.Time) {
	if e.Pace == (record.Pace{}) {
		return
	}
	p := w.pacers[e.Pace]
	if p == nil {
		p = &pacer{gap: e.Pace.Gap, next: now}
		w.pacers[e.Pace] = p
	}
	p.next = p.due(now).Add(p.gap)
}

// awaitPace sets a key queue aside until the pace of its first message allows another attempt.
func (w *window) awaitPace(kq *keyQueue) {
	p := w.pacers[kq.waiting[0].Pace]
	if kq.pacer != p {
		kq.pacer = p
		p.waiting = append(p.waiting, kq)
	}
}

// wakePaced lists as many key queues as ready as each pacer allows now, and deletes the pacers that are idle.
func (w *window) wakePaced(now time.Time) {
	for pace, p := range w.pacers {
		if len(p.waiting) == 0 && now.Sub(p.next) > time.Second {
			delete(w.pacers, pace)
		}
		for at := p.due(now); len(p.waiting) > 0 && !at.After(now); at = at.Add(p.gap) {
			kq := p.waiting[0]
			p.waiting = p.waiting[1:]
			// Otherwise the key queue has begun to wait for another pacer since.
			if kq.pacer == p {
				kq.pacer = nil
				w.updateLists(kq)
			}
		}
	}
}

// nextPacedStart returns when the next key queue that waits for a pacer may start, or zero.
func (w *window) nextPacedStart() (at time.Time) {
	for _, p := range w.pacers {
		if len(p.waiting) > 0 {
			at = earlier(at, p.next)
		}
	}
	return at
}
