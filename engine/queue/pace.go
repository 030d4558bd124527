package queue

import (
	"context"
	"sync"
	"time"
)

// A pacer keeps the gap between the starts of a queue's messages, over all
// its lanes. A lane claims the next start, gets ready, and then starts.
type pacer struct {
	mu      sync.Mutex
	claimed bool
	last    time.Time
	// promised is in the database as the latest that a message may have
	// started, and the next owner counts its first gap from there.
	promised time.Time
}

// claim reports whether the caller may start next, or else when to ask again.
func (p *pacer) claim(now time.Time, gap time.Duration) (ok bool, again time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next := p.last.Add(gap); now.Before(next) {
		return false, next
	} else if p.claimed {
		return false, now.Add(min(gap, 100*time.Millisecond))
	}
	p.claimed = true
	return true, again
}

// unclaim gives a claim up without a start.
func (p *pacer) unclaim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.claimed = false
}

// inherit takes over the promise of an earlier owner.
func (p *pacer) inherit(promised time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if promised.After(p.promised) {
		p.last, p.promised = promised, promised
	}
}

// start uses the caller's claim, and returns when its message may begin. Short
// gaps are promised a second at a time, so that no row is written for each.
func (q *Queue) start(ctx context.Context, gap time.Duration) error {
	p := &q.pacer
	defer p.unclaim()
	ahead := 100 * time.Millisecond
	if gap < time.Second {
		ahead = time.Second
	}
	for ; ; ahead *= 2 {
		p.mu.Lock()
		now := time.Now()
		if !now.After(p.promised) {
			p.last = now
			p.mu.Unlock()
			return nil
		}
		earlierPromise, promise := p.promised, now.Add(ahead).Truncate(time.Microsecond)
		p.promised = promise // ahead of the write, so that it is never inherited as another's
		p.mu.Unlock()
		if err := q.DB.Pace(ctx, q.ID, promise); err != nil {
			p.mu.Lock()
			p.promised = earlierPromise
			p.mu.Unlock()
			return err
		}
	}
}
