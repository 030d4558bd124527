package timer

import (
	"context"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// handover is how far a new owner looks back for ticks that the old one left, if nothing says to go further.
	handover = time.Minute
	// mostMissed bounds the burst of ticks after a long stop, where catch_up does not.
	mostMissed = 1000
	// pauseTimeout is how long a pause waits for the database.
	pauseTimeout = 2 * time.Second
	// pausedPrefix begins a position that was saved at a pause.
	pausedPrefix = "paused "
)

// A position is how far a timer has come.
type position struct {
	reached time.Time
	// paused says that an operator stopped the timer there, so the later ticks do not count as missed.
	paused bool
}

// resume decides from when ticks fire, and saves that for the next owner.
func (t *timer) resume(ctx context.Context) error {
	saved, known, err := t.load(ctx)
	if err != nil {
		return err
	}
	// A synchronous queue stops its source while it is paused or disabled, and
	// those ticks are skipped on purpose. Only a fresh start is sure to be something else.
	reopened := t.env.Synchronous && time.Since(t.opened) > handover
	if known && !saved.paused && t.CatchUp == nil && !reopened {
		t.reached = saved.reached
		t.forget(t.env.Remember)
		t.keepLatest(mostMissed)
	} else {
		if known && saved.paused {
			// The pause may have begun before this node started.
			t.reached = saved.reached
		}
		t.forget(max(t.catchUp(), min(handover, t.env.Remember/2)))
	}
	if known && saved.reached.After(t.reached) {
		t.reached = saved.reached
	}
	if known && !t.ticks.Next(saved.reached).After(t.reached) {
		t.env.Log.Warn("ticks were missed, and are skipped", "after", saved.reached, "until", t.reached)
	}
	return t.save(ctx)
}

// keepLatest gives up all but the last n of the ticks that are due.
func (t *timer) keepLatest(n int) {
	now := time.Now()
	for tick := t.ticks.Next(t.reached); tick.Before(now); tick = t.ticks.Next(tick) {
		if n > 0 {
			n--
		} else {
			t.reached = t.ticks.Next(t.reached)
		}
	}
}

// load returns the position of a timer with this schedule. Another schedule has missed nothing of this one.
func (t *timer) load(ctx context.Context) (saved position, known bool, err error) {
	value, err := t.env.State.Load(ctx)
	if err != nil {
		return position{}, false, err
	}
	value, paused := strings.CutPrefix(value, pausedPrefix)
	text, schedule, _ := strings.Cut(value, " ")
	reached, invalid := time.Parse(time.RFC3339Nano, text)
	return position{reached: reached, paused: paused}, invalid == nil && schedule == t.Describe(), nil
}

func (t *timer) save(ctx context.Context) error {
	return t.env.State.Save(ctx, t.state())
}

func (t *timer) state() string {
	return t.reached.UTC().Format(time.RFC3339Nano) + " " + t.Describe()
}

// notePause marks the saved position if an operator has paused the channel.
func (t *timer) notePause(ctx context.Context) {
	if !t.env.Paused() {
		return
	}
	ctx, cancel := context.WithTimeout(devices.Grace(ctx), pauseTimeout)
	defer cancel()
	if err := t.env.State.Save(ctx, pausedPrefix+t.state()); err != nil {
		t.env.Log.Warn("the pause could not be noted, so its ticks will fire late", "error", err)
	}
}
