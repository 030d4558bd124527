package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/repository"
)

// ChannelFile returns the path of a channel's file and its text as this node
// loaded it, with no variable filled in and with its secrets masked.
func (e *Engine) ChannelFile(ctx context.Context, name string) (path, text string, err error) {
	c, err := e.channel(name)
	if err != nil {
		return "", "", err
	}
	if err := needContent(ctx, "reading a channel's file"); err != nil {
		return "", "", err
	}
	return c.File, c.Written, nil
}

// QueueSettings are what governs a queue on this node.
type QueueSettings struct {
	Settings  []config.Effective
	Retention []Keeping
	// Windows are those that disable the queue, and then those of its throttle.
	Windows []Window
	// Gap is the least time between two messages that applies now.
	Gap time.Duration
	// NextMaintenance is when retention is next applied, or zero.
	NextMaintenance time.Time
}

// A Keeping is how long the messages in one state are kept.
type Keeping struct {
	State repository.State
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
	// Opens is zero if it is open now. Closes is zero if no end is in sight.
	Opens, Closes time.Time
}

// Settings returns the queue's settings as they are in force at a time, with secrets redacted.
func (q *Queue) Settings(now time.Time) QueueSettings {
	set := q.queue.Settings
	s := QueueSettings{Settings: set.Effective(), Gap: q.queue.Gap(now), NextMaintenance: q.engine.options.Maintenance.Next(now)}
	for i := range s.Settings {
		s.Settings[i].Value = q.queue.Stage.Redactor.String(s.Settings[i].Value)
	}
	kept := q.Retention()
	keeping := func(state repository.State, own time.Duration) Keeping { return Keeping{state, kept[state], own != 0} }
	s.Retention = []Keeping{
		keeping(repository.Processed, set.Retention.Processed), keeping(repository.Filtered, set.Retention.Filtered),
		keeping(repository.Errored, set.Retention.Errored), keeping(repository.Shelved, set.Retention.Shelved),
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

// add dates a window, and leaves out one that never opens.
func (s *QueueSettings) add(w Window, now time.Time) {
	compiled, _ := w.Schedule() // the queue has compiled it before
	open, change := compiled.At(now)
	if change.IsZero() {
		return
	}
	if !open {
		w.Opens, now = change, change
	}
	w.Closes, _ = schedule.OpenUntil(now, compiled)
	s.Windows = append(s.Windows, w)
}
