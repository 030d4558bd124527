package inspect_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

func assess(now time.Time, q inspect.QueueFacts) inspect.Health {
	return inspect.Assess(inspect.ChannelFacts{Now: now, Queues: []inspect.QueueFacts{q}})
}

func TestChannelsRankByFaultsThenWaitingThenErrors(t *testing.T) {
	now := time.Now()
	with := func(name string, age time.Duration, errors int64) inspect.ChannelStatus {
		q := inspect.QueueFacts{OldestWaiting: now.Add(-age), Errored: errors}
		return inspect.ChannelStatus{Name: name, Health: assess(now, q)}
	}
	down := inspect.DeviceFacts{DeviceRecord: telemetry.DeviceRecord{Faults: []telemetry.NodeFault{{Node: "a", Since: now}}}}
	channels := []inspect.ChannelStatus{
		with("busy", time.Second, 0), with("few", 0, 2), with("many", 0, 4000), with("late", time.Hour, 9), with("later", 2*time.Hour, 0),
		{Name: "down", Health: assess(now, inspect.QueueFacts{Devices: []inspect.DeviceFacts{down}})},
	}
	inspect.Rank(channels)
	var names []string
	for _, c := range channels {
		if c.NeedsAttention() {
			names = append(names, c.Name)
		}
	}
	if !slices.Equal(names, []string{"down", "later", "late", "many", "few"}) || channels[5].Name != "busy" {
		t.Errorf("those that need attention are %v, and the last is %s", names, channels[5].Name)
	}
}

func TestAssessGivesTheVerdictAndItsCause(t *testing.T) {
	now := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	const never = 0
	// streak is a queue whose device failed for the last time at one age, and succeeded at another.
	streak := func(kind telemetry.StreakKind, failures int64, failed, succeeded time.Duration) inspect.QueueFacts {
		d := inspect.DeviceFacts{Name: "erp"}
		d.Streaks = map[telemetry.StreakKind]telemetry.Streak{
			kind: {Failures: failures, Since: now.Add(-failed), LastAt: now.Add(-failed), Cause: "no"},
		}
		if succeeded != never {
			d.PassedAt = now.Add(-succeeded)
			d.AnsweredAt = d.PassedAt
		}
		return inspect.QueueFacts{Devices: []inspect.DeviceFacts{d}}
	}
	synchronous := func(q inspect.QueueFacts) inspect.QueueFacts {
		q.Synchronous = true
		return q
	}
	doubtful := streak(telemetry.Outages, 1, time.Minute, never)
	doubtful.Devices[0].Streaks[telemetry.Outages] = telemetry.Streak{Failures: 1, LastAt: now, Cause: "404", Doubtful: true}
	throttled := inspect.Waits{{Kind: inspect.Scheduled, Harmless: true}}
	for name, c := range map[string]struct {
		queue inspect.QueueFacts
		want  inspect.Verdict
		text  string
	}{
		"four errors":          {streak(telemetry.Errors, 4, time.Minute, time.Hour), inspect.VerdictRunning, ""},
		"five, all purged":     {streak(telemetry.Errors, 5, time.Minute, time.Hour), inspect.VerdictUnhealthy, "the last 5 messages failed (no)"},
		"five, then a pass":    {streak(telemetry.Errors, 5, time.Hour, time.Minute), inspect.VerdictRunning, ""},
		"five, two days ago":   {streak(telemetry.Errors, 5, 48*time.Hour, never), inspect.VerdictRunning, ""},
		"two returned":         {synchronous(streak(telemetry.Errors, 2, time.Minute, time.Hour)), inspect.VerdictRunning, ""},
		"three returned":       {synchronous(streak(telemetry.Errors, 3, time.Minute, time.Hour)), inspect.VerdictUnhealthy, "last 3"},
		"none has ever passed": {synchronous(streak(telemetry.Errors, 1, time.Minute, never)), inspect.VerdictUnhealthy, "only message"},

		"outage":                    {streak(telemetry.Outages, 1, time.Minute, time.Hour), inspect.VerdictUnhealthy, "since 2026-03-02 11:59:00"},
		"ended by another node":     {streak(telemetry.Outages, 9, time.Minute, time.Second), inspect.VerdictRunning, ""},
		"one of two nodes cut off":  {streak(telemetry.Outages, 9, time.Second, time.Millisecond), inspect.VerdictUnhealthy, "erp"},
		"a doubtful message, gone":  {doubtful, inspect.VerdictRunning, ""},
		"a doubtful one, returned":  {synchronous(doubtful), inspect.VerdictUnhealthy, "404"},
		"refusals":                  {streak(telemetry.Refusals, 3, time.Minute, time.Hour), inspect.VerdictRefusing, "refused the last 3"},
		"refusals, two hours ago":   {streak(telemetry.Refusals, 3, 2*time.Hour, never), inspect.VerdictRunning, ""},
		"full":                      {inspect.QueueFacts{Full: true}, inspect.VerdictStuck, "full"},
		"just queued":               {inspect.QueueFacts{OldestWaiting: now}, inspect.VerdictRunning, ""},
		"throttled":                 {inspect.QueueFacts{Waits: throttled, OldestWaiting: now}, inspect.VerdictRunning, ""},
		"throttled, and far behind": {inspect.QueueFacts{Waits: throttled, OldestWaiting: now.Add(-time.Hour)}, inspect.VerdictStuck, "behind"},
		"no owner":                  {inspect.QueueFacts{Waits: inspect.Waits{{Kind: inspect.NoOwner, Text: "No node"}}}, inspect.VerdictStuck, "No node"},
	} {
		h := assess(now, c.queue)
		if h.Verdict() != c.want || h.NeedsAttention() != (c.text != "") || (c.text != "" && !strings.Contains(h.Causes[0].Text, c.text)) {
			t.Errorf("%s: the verdict is %s with %+v, want %s with %q", name, h.Verdict(), h.Causes, c.want, c.text)
		}
	}
}

func TestAnAlertNamesAllNodesOfAFault(t *testing.T) {
	faults := []telemetry.NodeFault{{Node: "a"}, {Node: "b"}, {Node: "c"}}
	device := inspect.DeviceFacts{Name: "in", DeviceRecord: telemetry.DeviceRecord{Faults: faults}}
	h := inspect.Assess(inspect.ChannelFacts{Queues: []inspect.QueueFacts{{Devices: []inspect.DeviceFacts{device}}}})
	if got := h.Causes[0].Fault.Summary; got != "The device in is unhealthy on the nodes a, b and c." {
		t.Errorf("the summary is %q", got)
	}
}
