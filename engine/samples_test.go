package engine_test

import (
	"fmt"
	"testing"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestSamplesCoverAllNodesAndOutlastRestartsAndPurges(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRig(t, channel("retention: 1ms", one))
	enginetest.Enqueue(t, r.q, "", "1")
	enginetest.AwaitCounts(t, r.q, counts{Processed: 1})
	other := enginetest.Start(t, r.Setup)
	enginetest.Enqueue(t, other.MustQueue(t, "c", "q"), "", "2")
	other.Stop()
	enginetest.Eventually(t, func() error {
		if _, err := r.Maintenance.Maintain(t.Context()); err != nil {
			return err
		}
		if d, err := r.q.Diagnose(t.Context()); err != nil || d.Messages > 0 || d.MaintainedAt.IsZero() {
			return fmt.Errorf("the diagnosis is %+v: %w", d, err)
		}
		return nil
	})
	r.restart()

	for _, p := range telemetry.Periods() {
		series, err := r.Series(t.Context(), "c", p.Name)
		var received, processed, attempts int64
		var latency float64
		for _, s := range series.Samples {
			received += s.Received
			processed += s.Processed
			attempts += s.Hits + s.Misses
			latency += s.LatencySum
		}
		if err != nil || received != 2 || processed != 2 || attempts != 2 || latency <= 0 || latency > 120 {
			t.Errorf("the %s has %+v, %v", p.Name, series.Samples, err)
		}
	}
}
