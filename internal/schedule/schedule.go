// Package schedule says when cron expressions fire, and when the windows that
// they open are open.
//
// Where a zone's clocks change, a time that is skipped fires once, at the
// moment of the jump, and a time that repeats fires once, the first time. An
// expression whose hour is * is exempt from both: it fires whenever the clock
// shows one of its minutes, and so keeps its rhythm.
package schedule

import (
	"time"

	"github.com/robfig/cron/v3"
)

// A Schedule is a series of moments. The zero Schedule never fires.
type Schedule struct {
	// clock matches clock readings, which are given to it as times in UTC. It
	// never sees the zone, since it skips and repeats times at clock changes.
	clock *cron.SpecSchedule
	zone  *time.Location
	// everyHour is set if the hour is *.
	everyHour bool
	// interval is set, alone, for @every.
	interval time.Duration
}

// IsInterval reports whether s was written with @every. Such a schedule fires
// at the multiples of its interval since 1970, whatever the zone, so all nodes agree on it.
func (s Schedule) IsInterval() bool { return s.interval > 0 }

// Next returns the first moment of s that is strictly after the given one, in
// that one's location, or the zero time if there is none.
func (s Schedule) Next(after time.Time) time.Time {
	switch {
	case s.IsInterval():
		epoch := time.Unix(0, 0)
		shift := epoch.Sub(epoch.Truncate(s.interval)) // Truncate counts from the year 1
		return after.Add(-shift).Truncate(s.interval).Add(shift + s.interval)
	case s.clock == nil:
		return time.Time{}
	}
	for from, era := after.UTC(), eraAt(after, s.zone); ; {
		reading := from.Add(era.offset)
		if shown := era.start.Add(era.offsetBefore - 1); !s.everyHour && shown.After(reading) {
			reading = shown // the clock went back, and has been this far already
		}
		if reading = s.nextReading(reading); reading.IsZero() {
			return time.Time{}
		}
		if at := reading.Add(-era.offset); era.end.IsZero() || at.Before(era.end) {
			return at.In(after.Location())
		}
		jump := era.end
		from, era = jump.Add(-1), eraAt(jump, s.zone)
		if skipped := reading.Before(jump.Add(era.offset)); skipped && !s.everyHour {
			return jump.In(after.Location())
		}
	}
}

// nextReading returns the first clock reading after the given one that matches.
func (s Schedule) nextReading(after time.Time) time.Time {
	// From a minute's last second the library need not walk through the others.
	after = after.Truncate(time.Minute).Add(59 * time.Second)
	if next := s.clock.Next(after); !next.IsZero() {
		return next
	}
	// The library looks five years ahead, and leap days can be eight apart.
	return s.clock.Next(after.AddDate(4, 0, 0))
}

// An era is a stretch of time in which a zone keeps one offset from UTC.
type era struct {
	// start and end are in UTC, and zero where the era is unbounded.
	start, end           time.Time
	offset, offsetBefore time.Duration
}

func eraAt(t time.Time, zone *time.Location) era {
	start, end := t.In(zone).ZoneBounds()
	if !end.IsZero() && !end.After(t) {
		// Past a zone's listed changes, Go ends an era after the 365th day, in leap years too.
		end = end.Add(24 * time.Hour)
	}
	return era{start.UTC(), end.UTC(), offsetAt(t, zone), offsetAt(start.Add(-1), zone)}
}

func offsetAt(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
