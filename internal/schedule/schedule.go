// Package schedule says when cron expressions fire, and when the windows that
// they open are open.
//
// Where a zone's clocks change, a time that is skipped fires once, at the
// moment of the jump, and a time that repeats fires once, the first time. An
// expression whose hour is * is exempt from both: it fires whenever the clock
// shows one of its minutes, so its interval stays regular.
package schedule

import (
	"time"

	"github.com/robfig/cron/v3"
)

// A Schedule is a series of times. The zero Schedule never fires.
type Schedule struct {
	// clock matches wall-clock times, which are passed to it as times in UTC. It is
	// not given the zone, because the library skips and repeats times at clock changes.
	clock *cron.SpecSchedule
	zone  *time.Location
	// everyHour is set if the hour is *.
	everyHour bool
	// interval is set for @every. The other fields are then zero.
	interval time.Duration
}

// IsInterval reports whether s was written with @every. Such a schedule fires
// at the multiples of its interval since 1970, whatever the zone, so all nodes agree on it.
func (s Schedule) IsInterval() bool { return s.interval > 0 }

// Next returns the first time of s that is strictly after the given time, in
// the same location, or the zero time if there is none.
func (s Schedule) Next(after time.Time) time.Time {
	switch {
	case s.IsInterval():
		epoch := time.Unix(0, 0)
		shift := epoch.Sub(epoch.Truncate(s.interval)) // Truncate counts from the year 1
		return after.Add(-shift).Truncate(s.interval).Add(shift + s.interval)
	case s.clock == nil:
		return time.Time{}
	}
	// Search one period of constant UTC offset after another.
	from := after.UTC()
	period := zonePeriodAt(after, s.zone)
	for {
		wall := from.Add(period.offset)
		lastShown := period.start.Add(period.offsetBefore - 1)
		if !s.everyHour && lastShown.After(wall) {
			wall = lastShown // the clock was set back, and has already shown the times up to here
		}
		wall = s.nextWallTime(wall)
		if wall.IsZero() {
			return time.Time{}
		}
		at := wall.Add(-period.offset)
		if period.end.IsZero() || at.Before(period.end) {
			return at.In(after.Location())
		}
		jump := period.end
		from = jump.Add(-1)
		period = zonePeriodAt(jump, s.zone)
		skipped := wall.Before(jump.Add(period.offset))
		if skipped && !s.everyHour {
			return jump.In(after.Location())
		}
	}
}

// nextWallTime returns the first matching wall-clock time after the given one.
func (s Schedule) nextWallTime(after time.Time) time.Time {
	// Start at the last second of the minute, so that the library does not step through the others.
	after = after.Truncate(time.Minute).Add(59 * time.Second)
	if next := s.clock.Next(after); !next.IsZero() {
		return next
	}
	// The library looks five years ahead, and leap days can be eight apart.
	return s.clock.Next(after.AddDate(4, 0, 0))
}

// A zonePeriod is a period in which a zone has one offset from UTC.
type zonePeriod struct {
	// start and end are in UTC. Each is zero if the period has no such bound.
	start, end           time.Time
	offset, offsetBefore time.Duration
}

func zonePeriodAt(t time.Time, zone *time.Location) zonePeriod {
	start, end := t.In(zone).ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// After a zone's last listed change, Go ends a period after the 365th day, even in a leap year.
		end = end.Add(24 * time.Hour)
	}
	return zonePeriod{start.UTC(), end.UTC(), offsetAt(t, zone), offsetAt(start.Add(-1), zone)}
}

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
