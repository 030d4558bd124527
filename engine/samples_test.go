package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/repository"
)

func TestSamplesCoverAllNodesAndOutlastRestartsAndPurges(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("retention: 1ms", one))
	enginetest.Enqueue(t, r.q, "", "1")
	enginetest.AwaitCounts(t, r.q, counts{Processed: 1})
	other := enginetest.Start(t, r.Setup)
	enginetest.Enqueue(t, other.MustQueue(t, "c", "q"), "", "2")
	other.Stop()
	enginetest.Eventually(t, func() error {
		if _, err := r.Maintain(t.Context()); err != nil {
			return err
		}
		if d, err := r.q.Diagnose(t.Context()); err != nil || d.Messages > 0 || d.MaintainedAt.IsZero() {
			return fmt.Errorf("the diagnosis is %+v: %w", d, err)
		}
		return nil
	})
	r.restart()

	for _, p := range repository.Periods() {
		series, err := r.Series(t.Context(), "c", p.Name)
		var received, processed, tries int64
		var latency float64
		for _, s := range series.Samples {
			received, processed, tries, latency = received+s.Received, processed+s.Processed, tries+s.Hits+s.Misses, latency+s.LatencySum
		}
		if err != nil || received != 2 || processed != 2 || tries != 2 || latency <= 0 || latency > 120 {
			t.Errorf("the %s has %+v, %v", p.Name, series.Samples, err)
		}
	}
}

func TestChannelsRankByFaultsThenWaitingThenErrors(t *testing.T) {
	with := func(name string, age time.Duration, errors int64) engine.ChannelStatus {
		q := &engine.QueueStatus{OldestWaiting: time.Now().Add(-age)}
		q.Counts.Errored = errors
		return engine.ChannelStatus{Name: name, State: engine.Running, Devices: []engine.DeviceStatus{{Queue: q}}}
	}
	channels := []engine.ChannelStatus{
		with("busy", time.Second, 0), with("few", 0, 2), with("many", 0, 4000), with("late", time.Hour, 9), with("later", 2*time.Hour, 0),
		{Name: "down", Devices: []engine.DeviceStatus{{Fault: &engine.Fault{}}}},
	}
	engine.Rank(channels)
	var names []string
	for _, c := range channels {
		if c.Trouble().Any() {
			names = append(names, c.Name)
		}
	}
	if !slices.Equal(names, []string{"down", "later", "late", "many", "few"}) || channels[5].Name != "busy" {
		t.Errorf("the troubled are %v, and the last is %s", names, channels[5].Name)
	}
}
