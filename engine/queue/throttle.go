package queue

import (
	"sync"
	"time"
)

// A throttle keeps a minimum gap between the starts of a queue's
// messages, across all lanes. A lane reserves the next start, loads its message, and then starts.
type throttle struct {
	mu       sync.Mutex
	reserved bool
	last     time.Time
	// storedUntil is a time that is stored in the database. No message has started after it,
	// so the next owner counts its first gap from there.
	storedUntil time.Time
}

// reserve takes the next start for the caller. If it cannot, it returns when to ask again.
func (th *throttle) reserve(now time.Time, gap time.Duration) (ok bool, again time.Time) {
	th.mu.Lock()
	defer th.mu.Unlock()
	next := th.last.Add(gap)
	if now.Before(next) {
		return false, next
	}
	if th.reserved {
		return false, now.Add(min(gap, 100*time.Millisecond))
	}
	th.reserved = true
	return true, time.Time{}
}

// cancelReservation frees the next start for another caller.
func (th *throttle) cancelReservation() {
	th.mu.Lock()
	defer th.mu.Unlock()
	th.reserved = false
}

// inherit takes the time that is stored in the database. If an earlier owner stored it, it counts as the last start.
func (th *throttle) inherit(storedUntil time.Time) {
	th.mu.Lock()
	defer th.mu.Unlock()
	if storedUntil.After(th.storedUntil) {
		th.last = storedUntil
		th.storedUntil = storedUntil
	}
}

// start records a start, and ends the caller's reservation. If storedUntil has passed, it first calls save to store
// a later time. For short gaps that time is a second ahead, so that most starts need no write.
func (th *throttle) start(gap time.Duration, save func(until time.Time) error) error {
	defer th.cancelReservation()
	margin := 100 * time.Millisecond
	if gap < time.Second {
		margin = time.Second
	}
	// If a write takes longer than the time that it stores, store a time further ahead.
	for ; ; margin *= 2 {
		th.mu.Lock()
		now := time.Now()
		if !now.After(th.storedUntil) {
			th.last = now
			th.mu.Unlock()
			return nil
		}
		previous := th.storedUntil
		until := now.Add(margin).Truncate(time.Microsecond)
		// Set it before the write, so that inherit does not mistake it for another owner's.
		th.storedUntil = until
		th.mu.Unlock()
		if err := save(until); err != nil {
			th.mu.Lock()
			th.storedUntil = previous
			th.mu.Unlock()
			return err
		}
	}
}
