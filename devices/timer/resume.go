package timer

import (
	"context"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// tolerance is how late a tick may be, after a reload or a change of owner,
	// before it counts as missed.
	tolerance = time.Minute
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
	// paused is true if the timer was stopped there on purpose, so the later ticks
	// do not count as missed.
	paused bool
}

// resume decides from which time ticks fire, and saves that for the next owner.
func (t *timer) resume(ctx context.Context) error {
	saved, known, err := t.load(ctx)
	if err != nil {
		return err
	}
	t.reached = saved.reached
	switch {
	case !known:
		t.reached = time.Now().Round(0).Add(-t.catchUp())
	case saved.paused:
		t.skipOlderThan(t.catchUp())
	case t.CatchUp != nil:
		t.skipOlderThan(max(t.catchUp(), tolerance))
	default:
		t.skipOlderThan(t.env.Remember)
		t.keepLatest(maxMissed)
	}
	if known && !t.ticks.Next(saved.reached).After(t.reached) {
		t.env.Log.Warn("ticks were missed, and are skipped", "after", saved.reached, "until", t.reached)
	}
	return t.save(ctx, t.state())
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
	t.stored = value
	value, paused := strings.CutPrefix(value, pausedPrefix)
	text, schedule, _ := strings.Cut(value, " ")
	reached, parseErr := time.Parse(time.RFC3339Nano, text)
	known = parseErr == nil && schedule == t.Describe()
	return position{reached: reached, paused: paused}, known, nil
}

func (t *timer) save(ctx context.Context, value string) error {
	if err := t.env.State.CompareAndSet(ctx, t.stored, value); err != nil {
		return err
	}
	t.stored = value
	return nil
}

func (t *timer) state() string {
	return t.reached.UTC().Format(time.RFC3339Nano) + " " + t.Describe()
}

// savePause marks the saved position as paused, if the source was stopped on
// purpose.
func (t *timer) savePause(ctx context.Context) {
	if !t.env.Paused() {
		return
	}
	ctx, cancel := context.WithTimeout(devices.Grace(ctx), pauseTimeout)
	defer cancel()
	// The pause may have interrupted a save that was committed.
	_, _, err := t.load(ctx)
	if err == nil {
		err = t.save(ctx, pausedPrefix+t.state())
	}
	if err != nil {
		t.env.Log.Warn("the pause could not be saved, so the ticks of the pause will fire when it ends", "error", err)
	}
}
