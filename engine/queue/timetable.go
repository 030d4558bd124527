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
	always   bool
	disabled []schedule.Window
	rules    []rule
	last     atomic.Pointer[regime]
}

type rule struct {
	gap time.Duration
	// window is nil for a rule that always applies.
	window *schedule.Window
}

// A regime is what holds for a stretch of time. A zero until is for ever.
type regime struct {
	disabled    bool
	gap         time.Duration
	from, until time.Time
	// enabledAt is the end of the disabled period, or zero if none is in sight.
	enabledAt time.Time
}

func newTimetable(s config.Queue) (t *timetable, err error) {
	t = &timetable{always: s.Disabled.Always}
	compile := func(w config.Window) schedule.Window {
		compiled, failure := w.Schedule()
		err = errors.Join(err, failure)
		return compiled
	}
	for _, w := range s.Disabled.Windows {
		t.disabled = append(t.disabled, compile(w))
	}
	for _, throttle := range s.Throttle {
		r := rule{gap: throttle.MinGap}
		if throttle.Window != nil {
			r.window = new(compile(*throttle.Window))
		}
		t.rules = append(t.rules, r)
	}
	return t, err
}

// at is asked for every message, so it works the windows out only when one may have changed.
func (t *timetable) at(now time.Time) *regime {
	now = now.Round(0) // windows go by the wall clock
	if r := t.last.Load(); r != nil && !now.Before(r.from) && (r.until.IsZero() || now.Before(r.until)) {
		return r
	}
	r := &regime{disabled: t.always, from: now}
	open := func(w schedule.Window) bool {
		open, change := w.At(now)
		r.until = earlier(r.until, change)
		return open
	}
	for _, w := range t.disabled {
		r.disabled = open(w) || r.disabled
	}
	if r.disabled && !t.always {
		r.enabledAt, _ = schedule.OpenUntil(now, t.disabled...)
	}
	for _, rule := range t.rules {
		if rule.window == nil || open(*rule.window) {
			r.gap = rule.gap
			break
		}
	}
	t.last.Store(r)
	return r
}

// earlier returns the first of two times, where zero is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Disabled reports whether the queue is disabled, and until when. That is zero if no end is in sight.
func (q *Queue) Disabled(now time.Time) (until time.Time, disabled bool) {
	r := q.timetable.at(now)
	return r.enabledAt, r.disabled
}

// Gap returns the least time between two messages that applies now.
func (q *Queue) Gap(now time.Time) time.Duration { return q.timetable.at(now).gap }
