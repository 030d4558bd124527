// Package alert decides when a queue's alerts open and clear, and writes and sends their notices.
package alert

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/repository"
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
	if r.limit, err = a.Limit(); err == nil && a.Window != nil {
		r.window = new(schedule.Window)
		*r.window, err = a.Window.Schedule()
	}
	return r, err
}

// A Reading is what is known of a queue at one moment.
type Reading struct {
	Now time.Time
	repository.Vitals
	Rate repository.Rate
	// Partners says in sentences, by a device's name, how a message waits for its partner.
	Partners map[string]string
}

// Step returns an alert's state after a reading, and a notice if it opened or cleared.
// destinations are the names of those to tell of an opening.
func (r Rule) Step(a repository.Alert, at Reading, destinations []string) (repository.Alert, *Notice) {
	if a.Condition != string(r.When) {
		if a.IsOpen() {
			return Clear(a, at.Now, Removed)
		}
		a.Condition, a.ActiveAt, a.TurningAt = string(r.When), at.Now, time.Time{}
	}
	switch r.When {
	case config.NothingReceived:
		a.ActiveAt = later(a.ActiveAt, at.Received)
	case config.NothingProcessed:
		a.ActiveAt = later(a.ActiveAt, at.Processed)
	}
	if !r.appliedSince(at.Now, at.Now) {
		return Clear(a, at.Now, WindowClosed)
	}
	holds, summary := r.test(a, at)
	if holds == a.IsOpen() {
		if a.TurningAt = (time.Time{}); holds {
			a.Summary = summary
		}
		return a, nil
	}
	if a.TurningAt.IsZero() {
		a.TurningAt = at.Now
	}
	switch lasted := at.Now.Sub(a.TurningAt); {
	case !holds && lasted >= r.ClearAfter:
		return Clear(a, at.Now, Recovered)
	case holds && (lasted >= r.For || r.When.IsSilence()):
		a.ID, a.OpenedAt, a.TurningAt, a.Summary, a.Told = strings.ToLower(rand.Text()), at.Now, time.Time{}, summary, destinations
		return a, newNotice(a, Opened)
	}
	return a, nil
}

// Clear returns an alert as it is when not open, and a notice if it was.
func Clear(a repository.Alert, now time.Time, why Reason) (_ repository.Alert, n *Notice) {
	if a.IsOpen() {
		n = newNotice(a, Cleared)
		n.ClearedAt, n.Reason = now.UTC(), why
	}
	a.ID, a.OpenedAt, a.TurningAt, a.Summary, a.Told = "", time.Time{}, time.Time{}, "", nil
	return a, n
}

// test reports whether the condition holds, and says so in a sentence. The sentence has no part of any message.
func (r Rule) test(a repository.Alert, at Reading) (holds bool, summary string) {
	switch r.When {
	case config.Depth:
		return float64(at.Queued) > r.limit, fmt.Sprintf("%s queued; the limit is %.0f.", messagesAre(at.Queued), r.limit)
	case config.OpenErrors:
		if summary = messagesAre(at.Errored) + " errored"; r.limit > 0 {
			summary += fmt.Sprintf("; the limit is %.0f", r.limit)
		}
		return float64(at.Errored) > r.limit, summary + "."
	case config.OldestWaiting:
		age := at.Now.Sub(at.Oldest)
		return !at.Oldest.IsZero() && age.Seconds() > r.limit, fmt.Sprintf("The oldest queued message has waited %s; the limit is %s.", roughly(age), strings.TrimSpace(r.Above))
	case config.ErrorRate:
		return 100*float64(at.Rate.Errored) > r.limit*float64(at.Rate.Settled),
			fmt.Sprintf("%d of %d messages were errored in the last %s; the limit is %g%%.", at.Rate.Errored, at.Rate.Settled, units.FormatDuration(r.Span()), r.limit)
	case config.UnhealthyDevice:
		faults := slices.Collect(maps.Values(at.Partners))
		for _, f := range at.Faults {
			if at.Partners[f.Device] == "" {
				faults = append(faults, fmt.Sprintf("The device %s is unhealthy on the node %s.", f.Device, f.Node))
			}
		}
		slices.Sort(faults)
		return len(faults) > 0, strings.Join(slices.Compact(faults), " ")
	}
	from := at.Now.Add(-r.For)
	return !a.ActiveAt.After(from) && r.appliedSince(from, at.Now),
		fmt.Sprintf("Nothing has been %s for %s.", strings.TrimPrefix(string(r.When), "nothing_"), roughly(at.Now.Sub(a.ActiveAt)))
}

// appliedSince reports whether the rule's window has been open without a break from one time to another.
func (r Rule) appliedSince(from, now time.Time) bool {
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

func roughly(d time.Duration) string {
	if d >= 10*time.Minute {
		d = d.Truncate(time.Minute)
	}
	return units.FormatDuration(d.Truncate(time.Second))
}
