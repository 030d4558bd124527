package timer

import (
	"context"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// handoverWindow is how far back a new owner looks for ticks that the old
	// owner did not fire, unless there is a reason to look further.
	handoverWindow = time.Minute
	// maxMissed limits the burst of ticks after a long stop, if catch_up is not
	// set.
	maxMissed = 1000
	// pauseTimeout is how long a pause waits for the database.
	pauseTimeout = 2 * time.Second
	// pausedPrefix starts a position that was saved at a pause.
	pausedPrefix = "paused "
)

// A position is a timer's saved progress.
type position struct {
	reached time.Time
	// paused is true if an operator stopped the timer there, so the later ticks
	// do not count as missed.
	paused bool
}

// resume decides from which time ticks fire, and saves that for the next owner.
func (t *timer) resume(ctx context.Context) error {
	saved, known, err := t.load(ctx)
	if err != nil {
		return err
	}
	// A synchronous queue stops its source while it is paused or disabled, and
	// the ticks of that time are skipped on purpose. So in such a queue, ticks
	// count as missed only if the device has just been opened.
	reopened := t.env.Synchronous && time.Since(t.opened) > handoverWindow
	if known && !saved.paused && t.CatchUp == nil && !reopened {
		t.reached = saved.reached
		t.skipOlderThan(t.env.Remember)
		t.keepLatest(maxMissed)
	} else {
		if known && saved.paused {
			// The pause may have begun before this node started.
			t.reached = saved.reached
		}
		t.skipOlderThan(max(t.catchUp(), min(handoverWindow, t.env.Remember/2)))
	}
	if known && saved.reached.After(t.reached) {
		t.reached = saved.reached
	}
	if known && !t.ticks.Next(saved.reached).After(t.reached) {
		t.env.Log.Warn("ticks were missed, and are skipped", "after", saved.reached, "until", t.reached)
	}
	return t.save(ctx)
}

// keepLatest skips all but the last n of the ticks that are due.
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

// load returns the saved position. known is false if there is none, or if it
// was saved with another schedule.
func (t *timer) load(ctx context.Context) (saved position, known bool, err error) {
	value, err := t.env.State.Load(ctx)
	if err != nil {
		return position{}, false, err
	}
	value, paused := strings.CutPrefix(value, pausedPrefix)
	text, schedule, _ := strings.Cut(value, " ")
	reached, parseErr := time.Parse(time.RFC3339Nano, text)
	known = parseErr == nil && schedule == t.Describe()
	return position{reached: reached, paused: paused}, known, nil
}

func (t *timer) save(ctx context.Context) error {
	return t.env.State.Save(ctx, t.state())
}

func (t *timer) state() string {
	return t.reached.UTC().Format(time.RFC3339Nano) + " " + t.Describe()
}

// savePause marks the saved position as paused, if an operator has paused the
// channel.
func (t *timer) savePause(ctx context.Context) {
	if !t.env.Paused() {
		return
	}
	ctx, cancel := context.WithTimeout(devices.Grace(ctx), pauseTimeout)
	defer cancel()
	if err := t.env.State.Save(ctx, pausedPrefix+t.state()); err != nil {
		t.env.Log.Warn("the pause could not be saved, so the ticks of the pause will fire when it ends", "error", err)
	}
}
