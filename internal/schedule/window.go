package schedule

import "time"

// A Window is a recurring period of time. It opens at each time of Start, and closes
// exactly For later. For is elapsed time, so clock changes do not affect it.
type Window struct {
	Start Schedule
	For   time.Duration
}

// At reports whether w is open, and the first moment after now at which that
// may differ: the next opening, or the end of the latest one. change is zero
// only for a window that never opens.
func (w Window) At(now time.Time) (open bool, change time.Time) {
	if w.For <= 0 {
		return false, time.Time{}
	}
	first := w.Start.Next(now.Add(-w.For))
	if first.IsZero() || first.After(now) {
		return false, first
	}
	return true, w.Start.latest(first, now).Add(w.For)
}

// latest returns the last time of s that is not after limit, given one such time.
// It is a binary search, because a schedule can only give its next time and not its previous one.
func (s Schedule) latest(known, limit time.Time) time.Time {
	for {
		next := s.Next(known)
		if next.IsZero() || next.After(limit) {
			return known
		}
		middle := next.Add(limit.Sub(next) / 2)
		later := s.Next(middle)
		if later.IsZero() || later.After(limit) {
			known = next
			limit = middle
		} else {
			known = later
		}
	}
}

// OpenUntil stops searching after maxOpenings openings, which is a little
// more than one for each minute of a day, or when it has searched past horizon.
const (
	maxOpenings = 1500
	horizon     = 10 * 366 * 24 * time.Hour
)

// OpenUntil reports whether any of the windows is open, and when the series of
// overlapping or adjacent openings ends. until is zero if no window is open, or if
// the search found no end.
func OpenUntil(now time.Time, windows ...Window) (until time.Time, open bool) {
	until = now
	for range maxOpenings {
		end := until
		for _, w := range windows {
			if isOpen, change := w.At(until); isOpen && change.After(end) {
				end = change
			}
		}
		switch {
		case end.Equal(now):
			return time.Time{}, false
		case end.Equal(until):
			return until, true
		case until.Sub(now) > horizon:
			return time.Time{}, true
		}
		until = end
	}
	return time.Time{}, true
}
