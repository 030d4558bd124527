package alert

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// A Rule is an alert's settings, ready to be applied.
type Rule struct {
	config.Alert
	limit  float64
	window *schedule.Window
}

// NewRule compiles an alert. It cannot fail for one from a checked channel.
func NewRule(a config.Alert) (r Rule, err error) {
	r.Alert = a
	r.limit, err = a.Limit()
	if err == nil && a.Window != nil {
		r.window = new(schedule.Window)
		*r.window, err = a.Window.Schedule()
	}
	return r, err
}

// A Reading is what is known of a queue at one moment.
type Reading struct {
	Now time.Time
	monitor.QueueReadings
	Rate monitor.Rate
	// Faults describes each of the queue's devices that is unhealthy.
	Faults []string
}

// Step returns an alert's state after a reading, and a notice if it opened or cleared.
// destinations are the names of the destinations to notify if it opens.
func (r Rule) Step(a telemetry.Alert, reading Reading, destinations []string) (telemetry.Alert, *Notice) {
	if a.Condition != string(r.When) {
		if a.IsOpen() {
			return Clear(a, reading.Now, Removed)
		}
		a.Condition = string(r.When)
		a.ActiveAt = reading.Now
		a.PendingSince = time.Time{}
	}
	switch r.When {
	case config.NothingReceived:
		a.ActiveAt = later(a.ActiveAt, reading.Received)
	case config.NothingProcessed:
		a.ActiveAt = later(a.ActiveAt, reading.Processed)
	}
	if !r.windowOpenBetween(reading.Now, reading.Now) {
		return Clear(a, reading.Now, WindowClosed)
	}
	met, summary := r.evaluate(a, reading)
	if met == a.IsOpen() {
		a.PendingSince = time.Time{}
		if met {
			a.Summary = summary
		}
		return a, nil
	}
	if a.PendingSince.IsZero() {
		a.PendingSince = reading.Now
	}
	lasted := reading.Now.Sub(a.PendingSince)
	switch {
	case !met && lasted >= r.ClearAfter:
		return Clear(a, reading.Now, Recovered)
	case met && (lasted >= r.For || r.When.IsInactivity()):
		a.ID = strings.ToLower(rand.Text())
		a.OpenedAt = reading.Now
		a.PendingSince = time.Time{}
		a.Summary = summary
		a.Notified = destinations
		return a, newNotice(a, Opened)
	}
	return a, nil
}

// Clear returns the alert in its closed state, with a notice if it was open.
func Clear(a telemetry.Alert, now time.Time, why Reason) (_ telemetry.Alert, n *Notice) {
	if a.IsOpen() {
		n = newNotice(a, Cleared)
		n.ClearedAt = now.UTC()
		n.Reason = why
	}
	a.ID = ""
	a.OpenedAt = time.Time{}
	a.PendingSince = time.Time{}
	a.Summary = ""
	a.Notified = nil
	return a, n
}

// evaluate reports whether the condition is met, and describes the reading. The summary contains no part of any message.
func (r Rule) evaluate(a telemetry.Alert, reading Reading) (met bool, summary string) {
	switch r.When {
	case config.Depth:
		return float64(reading.Queued) > r.limit, fmt.Sprintf("%s queued; the limit is %.0f.", messagesAre(reading.Queued), r.limit)
	case config.OpenErrors:
		summary = messagesAre(reading.Errored) + " errored"
		if r.limit > 0 {
			summary += fmt.Sprintf("; the limit is %.0f", r.limit)
		}
		return float64(reading.Errored) > r.limit, summary + "."
	case config.OldestWaiting:
		age := reading.Now.Sub(reading.Oldest)
		summary = fmt.Sprintf("The oldest queued message has waited %s; the limit is %s.", roundedDuration(age), strings.TrimSpace(r.Above))
		return !reading.Oldest.IsZero() && age.Seconds() > r.limit, summary
	case config.ErrorRate:
		summary = fmt.Sprintf("%d of %d messages were errored in the last %s; the limit is %g%%.",
			reading.Rate.Errored, reading.Rate.Settled, units.FormatDuration(r.RatePeriod()), r.limit)
		return 100*float64(reading.Rate.Errored) > r.limit*float64(reading.Rate.Settled), summary
	case config.UnhealthyDevice:
		return len(reading.Faults) > 0, strings.Join(reading.Faults, " ")
	}
	from := reading.Now.Add(-r.For)
	met = !a.ActiveAt.After(from) && r.windowOpenBetween(from, reading.Now)
	activity := strings.TrimPrefix(string(r.When), "nothing_")
	return met, fmt.Sprintf("Nothing has been %s for %s.", activity, roundedDuration(reading.Now.Sub(a.ActiveAt)))
}

// windowOpenBetween reports whether the rule's window has been open without a break from one time to another.
func (r Rule) windowOpenBetween(from, now time.Time) bool {
	for r.window != nil {
		open, until := r.window.At(from)
		if !open || until.After(now) {
			return open
		}
		from = until
	}
	return true
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func messagesAre(n int64) string {
	if n == 1 {
		return "1 message is"
	}
	return fmt.Sprintf("%d messages are", n)
}

func roundedDuration(d time.Duration) string {
	if d >= 10*time.Minute {
		d = d.Truncate(time.Minute)
	}
	return units.FormatDuration(d.Truncate(time.Second))
}
