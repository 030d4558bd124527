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
	// clearTimeout is how long a pause waits for the database.
	clearTimeout = 2 * time.Second
)

// resume decides from when ticks fire, and saves that for the next owner.
func (t *timer) resume(ctx context.Context) error {
	saved, known, err := t.load(ctx)
	if err != nil {
		return err
	}
	// A synchronous queue stops its source while it is paused or disabled, and
	// those ticks are skipped on purpose. Only a fresh start is sure to be something else.
	reopened := t.env.Synchronous && time.Since(t.opened) > handover
	if known && t.CatchUp == nil && !reopened {
		t.reached = saved
		t.forget(t.env.Remember)
		t.keepLatest(mostMissed)
	} else {
		t.forget(max(t.catchUp(), min(handover, t.env.Remember/2)))
	}
	if known && saved.After(t.reached) {
		t.reached = saved
	}
	if known && !t.ticks.Next(saved).After(t.reached) {
		t.env.Log.Warn("ticks were missed, and are skipped", "after", saved, "until", t.reached)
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

// load returns the time that a timer with this schedule has reached. Another schedule has missed nothing of this one.
func (t *timer) load(ctx context.Context) (reached time.Time, known bool, err error) {
	value, err := t.env.State.Load(ctx)
	if err != nil {
		return time.Time{}, false, err
	}
	text, schedule, _ := strings.Cut(value, " ")
	reached, invalid := time.Parse(time.RFC3339Nano, text)
	return reached, invalid == nil && schedule == t.Describe(), nil
}

func (t *timer) save(ctx context.Context) error {
	return t.env.State.Save(ctx, t.reached.UTC().Format(time.RFC3339Nano)+" "+t.Describe())
}

// clearIfPaused drops the saved time when an operator has paused the channel, so that the ticks of the pause do not count as missed.
func (t *timer) clearIfPaused(ctx context.Context) {
	if !t.env.Paused() {
		return
	}
	ctx, cancel := context.WithTimeout(devices.Grace(ctx), clearTimeout)
	defer cancel()
	if err := t.env.State.Save(ctx, ""); err != nil {
		t.env.Log.Warn("the pause could not be noted, so its ticks will fire late", "error", err)
	}
}
