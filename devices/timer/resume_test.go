package timer_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/timer"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestWhichMissedTicksFire(t *testing.T) {
	const hourly = "cron: '0 * * * *'"
	for name, c := range map[string]struct {
		// The first node runs the hourly schedule from midnight to 01:30. After the
		// time stop, a node with these settings starts, and becomes the owner after
		// standby.
		settings            string
		stop, standby       time.Duration
		paused, synchronous bool
		first               string
		count               int
	}{
		"all":                                        {settings: hourly, stop: 3 * time.Hour, first: "02:00", count: 3},
		"all, on a node that waited":                 {settings: hourly, standby: 3 * time.Hour, first: "02:00", count: 3},
		"all, if synchronous":                        {settings: hourly, stop: 3 * time.Hour, synchronous: true, first: "02:00", count: 3},
		"those that are remembered":                  {settings: hourly, stop: 30 * time.Hour, first: "08:00", count: 24},
		"those within catch_up":                      {settings: hourly + "\ncatch_up: 1h", stop: 3 * time.Hour, first: "04:00", count: 1},
		"none twice":                                 {settings: hourly + "\ncatch_up: 5h", stop: time.Hour, first: "02:00", count: 1},
		"none with catch_up 0":                       {settings: hourly + "\ncatch_up: 0s", stop: 3 * time.Hour},
		"none of another schedule":                   {settings: "cron: '5 * * * *'", stop: 3 * time.Hour},
		"none of a pause":                            {settings: hourly, standby: 3 * time.Hour, paused: true},
		"all, if synchronous, on a node that waited": {settings: hourly, standby: 3 * time.Hour, synchronous: true, first: "02:00", count: 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			env := devicetest.Env(t)
			env.Synchronous = c.synchronous
			env.Paused = func() bool { return c.paused }
			runNode(t, env, hourly, 0, 90*time.Minute)
			time.Sleep(c.stop)
			got := runNode(t, env, c.settings, c.standby, time.Second)
			if len(got) != c.count || c.count > 0 && !strings.HasPrefix(got[0], c.first) {
				t.Errorf("%s: got %v, want %d from %s on", name, got, c.count, c.first)
			}
		})
	}
}

func TestARestartDuringAPauseChangesNoTick(t *testing.T) {
	const every = "cron: '@every 10s'"
	for name, c := range map[string]struct {
		// The pause begins at 00:00:15.
		settings string
		pause    time.Duration
		first    string
		count    int
	}{
		"a short pause":       {every, 34500 * time.Millisecond, "00:00:50", 1},
		"a long pause":        {every, time.Hour + 4500*time.Millisecond, "01:00:20", 1},
		"a short catch_up":    {every + "\ncatch_up: 10s", 30 * time.Second, "00:00:40", 1},
		"a long catch_up":     {every + "\ncatch_up: 5m", time.Hour, "00:55:20", 30},
		"none from before it": {every + "\ncatch_up: 5m", 30 * time.Second, "00:00:20", 3},
	} {
		// The next node starts as the pause begins, or as it ends.
		for _, down := range []time.Duration{0, c.pause} {
			synctest.Test(t, func(t *testing.T) {
				env := devicetest.Env(t)
				env.Paused = func() bool { return true }
				runNode(t, env, c.settings, 0, 15*time.Second)
				time.Sleep(down)
				got := runNode(t, env, c.settings, c.pause-down, time.Second)
				if len(got) != c.count || got[0] != c.first {
					t.Errorf("%s, down for %s: got %v, want %d from %s on", name, down, got, c.count, c.first)
				}
			})
		}
	}
}

func TestOnlyTheLatestOfVeryManyMissedTicksFire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const settings = "cron: '@every 1s'"
		env := devicetest.Env(t)
		runNode(t, env, settings, 0, time.Millisecond)
		time.Sleep(time.Hour)
		if got := runNode(t, env, settings, 0, time.Millisecond); len(got) != 1000 || got[999] != "01:00:00" {
			t.Errorf("got %d ticks: %v", len(got), got)
		}
	})
}

// runNode opens a timer, runs it after a wait, and returns the times of day of its ticks.
func runNode(t *testing.T, env devices.Env, settings string, standby, owner time.Duration) (ticks []string) {
	source, err := timer.Kind().Open(devicetest.Config(t, timer.Kind(), settings), env)
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(standby)
	ctx, cancel := context.WithTimeout(t.Context(), owner)
	defer cancel()
	err = source.(devices.Source).Run(ctx, func(_ context.Context, messages ...*devices.Message) []devices.Verdict {
		ticks = append(ticks, messages[0].SourceID[11:19])
		return []devices.Verdict{{}}
	})
	if err != nil {
		t.Error(err)
	}
	return ticks
}

func TestARestartLosesNoTick(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs engines on PostgreSQL, and waits for real ticks")
	}
	setup := enginetest.Setup{Kinds: []devices.Kind{timer.Kind()}, Channels: []string{
		"name: clock\ndevices:\n- {name: tick, type: timer, cron: '@every 1s'}\n- {name: store, type: queue}",
	}}
	await := func(n *enginetest.Node, tick time.Time) {
		enginetest.Eventually(t, func() error {
			page, err := n.MustQueue(t, "clock", "store").Messages(t.Context(), inspect.Listing{Limit: 1000})
			for _, m := range page.Messages {
				if m.SourceID == tick.UTC().Format(time.RFC3339) {
					return nil
				}
			}
			return fmt.Errorf("the tick of %s is not stored (%w)", tick, err)
		})
	}
	first := enginetest.Start(t, setup)
	// A new timer has no ticks from before its start, so wait until it runs.
	enginetest.Eventually(t, func() error {
		page, err := first.MustQueue(t, "clock", "store").Messages(t.Context(), inspect.Listing{Limit: 1})
		if len(page.Messages) == 0 {
			return fmt.Errorf("no tick is stored (%w)", err)
		}
		return nil
	})
	await(first, time.Now().Add(time.Second))
	first.StopNow()
	missed := time.Now().Add(time.Second)
	time.Sleep(time.Until(missed))
	await(enginetest.Start(t, first.Setup), missed)
}
