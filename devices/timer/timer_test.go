package timer_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/timer"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func TestContract(t *testing.T) {
	devicetest.CheckSource(t, timer.Kind(), "cron: '@every 1s'\ncatch_up: 10s", func() {})
}

// A scenario is a node that starts at 2000-01-01T00:00:00Z on a fake clock.
type scenario struct {
	settings string
	// standby is how long the node waits to become the owner, and owner how long it then runs.
	standby, owner time.Duration
	// first answers the first emit, if it is set.
	first func() error
}

func (c scenario) run(t *testing.T) (emitted []*devices.Message) {
	synctest.Test(t, func(t *testing.T) {
		source, err := timer.Kind().Open(devicetest.Config(t, timer.Kind(), c.settings), devicetest.Env(t))
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(c.standby)
		ctx, cancel := context.WithTimeout(t.Context(), c.owner+time.Millisecond)
		defer cancel()
		err = source.(devices.Source).Run(ctx, func(_ context.Context, messages ...*devices.Message) []devices.Verdict {
			if tick, _ := time.Parse(time.RFC3339, messages[0].SourceID); tick.After(time.Now()) {
				t.Errorf("%s fired early, at %s", tick, time.Now())
			}
			emitted = append(emitted, messages...)
			if len(emitted) == 1 && c.first != nil {
				return []devices.Verdict{{Err: c.first()}}
			}
			return []devices.Verdict{{}}
		})
		if err != nil {
			t.Error(err)
		}
	})
	return emitted
}

func TestWhichTicksFire(t *testing.T) {
	const minutely = "cron: '* * * * *'"
	stall := func(d time.Duration) func() error { return func() error { time.Sleep(d); return nil } }
	for name, c := range map[string]struct {
		scenario
		want string
	}{
		"none from before the start":     {scenario{minutely, 0, 2 * time.Minute, nil}, "00:01:00 00:02:00"},
		"catching up":                    {scenario{minutely + "\ncatch_up: 90s", 0, time.Minute, nil}, "23:59:00 00:00:00 00:01:00"},
		"none from before the first run": {scenario{"cron: '@every 30s'", 605 * time.Second, 30 * time.Second, nil}, "00:10:30"},
		"multiples since 1970":           {scenario{"cron: '@every 7s'", 0, 14 * time.Second, nil}, "00:00:02 00:00:09"},
		"late after an outage":           {scenario{minutely, 0, 4 * time.Minute, stall(150 * time.Second)}, "00:01:00 00:02:00 00:03:00 00:04:00"},
		"none that is forgotten":         {scenario{"cron: 0 9 * * *", 0, 90 * time.Hour, stall(73 * time.Hour)}, "09:00:00 09:00:00"},
		"again after a refusal":          {scenario{minutely, 0, 2 * time.Minute, func() error { return devices.ErrFull }}, "00:01:00 00:01:00 00:02:00"},
		"once if it fails":               {scenario{minutely, 0, 2 * time.Minute, func() error { return devices.Permanent(errors.New("no")) }}, "00:01:00 00:02:00"},
	} {
		var got []string
		for _, m := range c.run(t) {
			got = append(got, m.SourceID[11:19])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestATicksMessage(t *testing.T) {
	const at = "2000-01-01T09:00:00+01:00"
	for setting, want := range map[string]string{"": `{"time":"` + at + `"}`, "body: 'day {{ .time[:10] }}'": "day 2000-01-01"} {
		got := scenario{settings: "cron: 0 9 * * *\nzone: Europe/Berlin\n" + setting, owner: 24 * time.Hour}.run(t)
		if len(got) != 1 || string(got[0].Body()) != want || got[0].SourceID != "2000-01-01T08:00:00Z" || got[0].Meta["timer_time"] != devices.Text(at) {
			t.Errorf("%q: got %+v", setting, got)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"zone: UTC":                              "cron",
		"cron: '* * *'":                          "5 fields",
		"cron: '@daily'\nzone: Mars":             "unknown time zone",
		"cron: '@every 1d'\nzone: Europe/Berlin": "leave zone out",
		"cron: '@daily'\nbody: '{{ .day }}'":     "only .time",
	} {
		devicetest.Refuse(t, timer.Kind(), settings, want)
	}
	_, err := timer.Kind().Open(devicetest.Config(t, timer.Kind(), "cron: '@daily'\ncatch_up: 2d"), devicetest.Env(t))
	if err == nil || !strings.Contains(err.Error(), "--remember-ids") {
		t.Errorf("a catch_up beyond the server's memory gave %v", err)
	}
}

func TestTwoNodesFireEachTickOnceAcrossAChangeOfOwner(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs engines on PostgreSQL, and waits for real ticks")
	}
	setup := enginetest.Setup{Kinds: []devices.Kind{timer.Kind()}, Options: engine.Options{Node: "a"}, Channels: []string{
		"name: clock\ndevices:\n- {name: tick, type: timer, cron: '@every 1s'}\n- {name: store, type: queue}",
	}}
	a := enginetest.Start(t, setup)
	var ticks []string
	await := func(n *enginetest.Node, more int) {
		want := len(ticks) + more
		enginetest.Eventually(t, func() error {
			page, err := n.MustQueue(t, "clock", "store").Messages(t.Context(), inspect.Listing{OldestFirst: true, Limit: 1000})
			ticks = nil
			for _, m := range page.Messages {
				ticks = append(ticks, m.SourceID)
			}
			if err == nil && len(ticks) < want {
				err = fmt.Errorf("the ticks are %v", ticks)
			}
			return err
		})
	}
	await(a, 1)
	setup.URL, setup.Options.Node = a.Setup.URL, "b"
	b := enginetest.Start(t, setup)
	await(b, 2)
	a.StopNow()
	await(b, 3)

	first, _ := time.Parse(time.RFC3339, ticks[0])
	var want []string
	for i := range ticks {
		want = append(want, first.Add(time.Duration(i)*time.Second).Format(time.RFC3339))
	}
	if !slices.Equal(ticks, want) {
		t.Errorf("got %v, want %v", ticks, want)
	}
}
