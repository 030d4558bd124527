package inspect

import (
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/schedule"
)

// ChannelFile returns the path of a channel's file and its text as this node
// loaded it, with no variable filled in and with its secrets masked.
func (in *Inspector) ChannelFile(name string) (path, text string, err error) {
	c, err := in.snapshot().Channel(name)
	if err != nil {
		return "", "", err
	}
	if err := in.policy.requireContent("reading a channel's file"); err != nil {
		return "", "", err
	}
	return c.File, c.MaskedText, nil
}

// QueueSettings are the settings that apply to a queue on this node.
type QueueSettings struct {
	Settings  []config.Effective
	Retention []Retention
	// Windows are those that disable the queue, and then those of its throttle.
	Windows []Window
	// Gap is the least time between two messages that applies now.
	Gap time.Duration
	// NextMaintenance is when retention is next applied, or zero.
	NextMaintenance time.Time
}

// A Retention is how long the messages in one state are kept.
type Retention struct {
	State record.State
	For   time.Duration
	// Own says that the queue sets it, and not the server.
	Own bool
}

// A Window is the present or the next opening of one of a queue's windows.
type Window struct {
	config.Window
	// Disables is set unless it is a throttle's window, whose gap is Gap.
	Disables bool
	Gap      time.Duration
	// Opens is zero if it is open now. Closes is zero if no closing time was found.
	Opens, Closes time.Time
}

// Settings returns a loaded queue's settings as they are in force at a time, with secrets redacted.
func (q *Queue) Settings(now time.Time) QueueSettings {
	set := q.Loaded.Settings
	s := QueueSettings{Settings: set.Effective(), Gap: q.Loaded.ThrottleGap(now), NextMaintenance: q.in.options.Maintenance.Next(now)}
	for i := range s.Settings {
		s.Settings[i].Value = q.Loaded.Stage.Redactor.String(s.Settings[i].Value)
	}
	kept := q.Loaded.Retention()
	retention := func(state record.State, own time.Duration) Retention {
		return Retention{State: state, For: kept[state], Own: own != 0}
	}
	s.Retention = []Retention{
		retention(record.Processed, set.Retention.Processed), retention(record.Filtered, set.Retention.Filtered),
		retention(record.Errored, set.Retention.Errored), retention(record.Shelved, set.Retention.Shelved),
	}
	for _, w := range set.Disabled.Windows {
		s.add(Window{Window: w, Disables: true}, now)
	}
	for _, rule := range set.Throttle {
		if rule.Window != nil {
			s.add(Window{Window: *rule.Window, Gap: rule.MinGap}, now)
		}
	}
	return s
}

// add fills in when a window next opens and closes, and adds it. It leaves out a window that never opens.
func (s *QueueSettings) add(w Window, now time.Time) {
	compiled, _ := w.Schedule() // the queue has compiled it before
	open, change := compiled.At(now)
	if change.IsZero() {
		return
	}
	if !open {
		w.Opens = change
		now = change
	}
	w.Closes, _ = schedule.OpenUntil(now, compiled)
	s.Windows = append(s.Windows, w)
}
