package queue

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/schedule"
)

// A timetable says when a queue is disabled, and how it is throttled.
type timetable struct {
	alwaysDisabled bool
	disabled       []schedule.Window
	rules          []throttleRule
	cached         atomic.Pointer[period]
}

type throttleRule struct {
	gap time.Duration
	// window is nil for a rule that always applies.
	window *schedule.Window
}

// A period is a span of time in which the timetable's answer does not change. If until is zero, it has no end.
type period struct {
	disabled    bool
	gap         time.Duration
	from, until time.Time
	// enabledAt is when a disabled queue is enabled again, or zero if that is not known.
	enabledAt time.Time
}

func newTimetable(s config.Queue) (t *timetable, err error) {
	t = &timetable{alwaysDisabled: s.Disabled.Always}
	compile := func(w config.Window) schedule.Window {
		compiled, failure := w.Schedule()
		err = errors.Join(err, failure)
		return compiled
	}
	for _, w := range s.Disabled.Windows {
		t.disabled = append(t.disabled, compile(w))
	}
	for _, throttle := range s.Throttle {
		r := throttleRule{gap: throttle.MinGap}
		if throttle.Window != nil {
			r.window = new(compile(*throttle.Window))
		}
		t.rules = append(t.rules, r)
	}
	return t, err
}

// at returns the period that includes now. It is called for every message, so it caches the last period.
func (t *timetable) at(now time.Time) *period {
	now = now.Round(0) // schedules use the wall clock, so drop the monotonic reading
	if cached := t.cached.Load(); cached != nil && cached.includes(now) {
		return cached
	}
	p := &period{disabled: t.alwaysDisabled, from: now}
	for _, w := range t.disabled {
		open, changesAt := w.At(now)
		p.until = earlier(p.until, changesAt)
		p.disabled = p.disabled || open
	}
	if p.disabled && !t.alwaysDisabled {
		p.enabledAt, _ = schedule.OpenUntil(now, t.disabled...)
	}
	for _, rule := range t.rules {
		applies := true
		if rule.window != nil {
			var changesAt time.Time
			applies, changesAt = rule.window.At(now)
			p.until = earlier(p.until, changesAt)
		}
		if applies {
			p.gap = rule.gap
			break
		}
	}
	t.cached.Store(p)
	return p
}

func (p *period) includes(at time.Time) bool {
	return !at.Before(p.from) && (p.until.IsZero() || at.Before(p.until))
}

// Disabled reports whether the queue is disabled. until is when that ends, or zero if that is not known.
func (q *Queue) Disabled(now time.Time) (until time.Time, disabled bool) {
	p := q.timetable.at(now)
	return p.enabledAt, p.disabled
}

// ThrottleGap returns the throttle's current minimum time between two messages, or 0.
func (q *Queue) ThrottleGap(now time.Time) time.Duration { return q.timetable.at(now).gap }
