package inspect_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/engine/inspect"
)

func TestChannelsRankByFaultsThenWaitingThenErrors(t *testing.T) {
	with := func(name string, age time.Duration, errors int64) inspect.ChannelStatus {
		q := &inspect.QueueStatus{OldestWaiting: time.Now().Add(-age)}
		q.Counts.Errored = errors
		return inspect.ChannelStatus{Name: name, State: inspect.Running, Devices: []inspect.DeviceStatus{{Queue: q}}}
	}
	channels := []inspect.ChannelStatus{
		with("busy", time.Second, 0), with("few", 0, 2), with("many", 0, 4000), with("late", time.Hour, 9), with("later", 2*time.Hour, 0),
		{Name: "down", Devices: []inspect.DeviceStatus{{Fault: &health.Fault{}}}},
	}
	inspect.Rank(channels)
	var names []string
	for _, c := range channels {
		if c.Problems().Any() {
			names = append(names, c.Name)
		}
	}
	if !slices.Equal(names, []string{"down", "later", "late", "many", "few"}) || channels[5].Name != "busy" {
		t.Errorf("those that need attention are %v, and the last is %s", names, channels[5].Name)
	}
}
