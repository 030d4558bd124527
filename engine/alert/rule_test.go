package alert_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/alert"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// Each character of a timeline is one minute, from midnight. At an x the condition is met or, for a rule about
// inactivity, a message arrives. At a ? no node checks.
func TestWhenAlertsOpenAndClear(t *testing.T) {
	const silent = "............"
	for _, c := range []struct {
		name, rule, timeline string
		want                 []string
	}{
		{"at the limit", "when: depth, above: 10", "xxx", nil},
		{"above it", "when: depth, above: 9", ".xx...", []string{"1 opened", "4 recovered"}},
		{"flapping opens nothing", "when: open_errors, for: 2m", "xx.xx.xxx", []string{"8 opened"}},
		{"flapping clears nothing", "when: open_errors, clear_after: 2m", "x..x..x...", []string{"0 opened", "9 recovered"}},
		{"age", "when: oldest_waiting, above: 10m, clear_after: 0", ".x.", []string{"1 opened", "2 recovered"}},
		{"rate", "when: error_rate, above: 9.5%", ".x..", []string{"1 opened", "3 recovered"}},
		{"rate at the limit", "when: error_rate, above: 10%", "xx", nil},
		{"device", "when: unhealthy_device", "xxxx..", []string{"0 opened", "5 recovered"}},
		{"window", "when: open_errors, window: {cron: '2 * * * *', for: 2m}", "xxxxxx", []string{"2 opened", "4 window_closed"}},
		{"silence counts from the first load", "when: nothing_received, for: 3m", "....x..", []string{"3 opened", "5 recovered"}},
		{"silence counts over a restart", "when: nothing_processed, for: 3m", ".x???.", []string{"5 opened"}},
		{"silence counts from the opening", "when: nothing_received, for: 3m, window: {cron: '5 * * * *', for: 5m}",
			silent, []string{"8 opened", "10 window_closed"}},
		{"an opening that no node saw", "when: nothing_received, for: 3m, window: {cron: '5 * * * *', for: 5m}",
			".?????...", []string{"8 opened"}},
		{"openings that abut are one", "when: nothing_received, for: 3m, window: {cron: '2-6 * * * *', for: 1m}",
			silent, []string{"5 opened", "7 window_closed"}},
	} {
		channel, findings := config.Loader{}.Parse("c.yaml", []byte("name: c\ndevices: [{name: q, type: queue, alerts: [{"+c.rule+"}]}]"))
		if findings != nil {
			t.Fatal(findings)
		}
		rule, err := alert.NewRule(channel.Devices[0].Queue.Alerts[0])
		if err != nil {
			t.Fatal(err)
		}
		var state telemetry.Alert
		var got []string
		for minute, mark := range c.timeline {
			at := alert.Reading{Now: time.Date(2026, 3, 2, 0, minute, 0, 0, time.UTC)}
			switch mark {
			case '?':
				continue
			case 'x':
				at.Rate = monitor.Rate{Errored: 1, Settled: 10}
				at.QueueReadings = monitor.QueueReadings{Queued: 10, Errored: 1, Oldest: at.Now.Add(-time.Hour), Received: at.Now,
					Processed: at.Now}
				at.Faults = []string{"The device erp is unhealthy."}
			}
			var n *alert.Notice
			state, n = rule.Step(state, at, nil)
			if n != nil && n.Event == alert.Opened {
				got = append(got, fmt.Sprint(minute, " opened"))
			} else if n != nil {
				got = append(got, fmt.Sprint(minute, " ", n.Reason))
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.name, strings.Join(got, ", "), c.want)
		}
	}
}
