package schedule

import "time"

// A Window is a stretch of time that recurs. It is open from each moment of
// Start until, but not at, For later. For is elapsed time, whatever the clocks do.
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

// latest returns the last moment of s that is not after limit, given one such
// moment. It halves the distance, since a schedule can only be asked forwards.
func (s Schedule) latest(known, limit time.Time) time.Time {
	for {
		next := s.Next(known)
		if next.IsZero() || next.After(limit) {
			return known
		}
		middle := next.Add(limit.Sub(next) / 2)
		if later := s.Next(middle); later.IsZero() || later.After(limit) {
			known, limit = next, middle
		} else {
			known = later
		}
	}
}

// OpenUntil gives up on a run of more openings than maxOpenings, which is a
// little above a day of minutes, or that lasts beyond horizon.
const (
	maxOpenings = 1500
	horizon     = 10 * 366 * 24 * time.Hour
)

// OpenUntil reports whether any of the windows is open, and when the run of
// openings that overlap or abut ends. until is zero if none is open, or if no
// end is in sight.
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
