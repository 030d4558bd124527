package engine_test

import (
	"io"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// wantTotals compares the sum of a queue's daily totals, so that a test may run across midnight.
func (r *rig) wantTotals(address string, want telemetry.Totals) {
	r.t.Helper()
	totals, err := r.DailyTotals(r.t.Context(), inspect.AllMonths)
	r.must(err)
	var got telemetry.Totals
	for _, row := range totals.Rows {
		if row.Channel+"/"+row.Queue == address {
			got.Add(row.Totals)
		}
	}
	equal(r.t, "the totals of "+address, got, want)
}

func TestDailyTotalsAreExactWhateverOperatorsDo(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRig(t, channel("", one), otherChannel(""))
	r.answer("one", devices.Fail(devices.Permanent(io.EOF)), "bad", "worse", "worst")
	second := enginetest.Start(t, r.Setup)
	enginetest.Enqueue(t, second.MustQueue(t, "c", "q"), "", "good")
	second.Stop()
	ids := r.send("", "bad", "worse", "worst")
	r.await(counts{Processed: 1, Errored: 3})
	want := telemetry.Totals{Received: 4, Processed: 1, Errored: 3}
	r.wantTotals("c/q", want)

	r.answer("one", devices.Filter("no longer wanted"))
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids[:1]})
	r.act(operate.BulkAction{Action: record.Shelve, IDs: ids[1:2]})
	r.act(operate.BulkAction{Action: record.Move, IDs: ids[2:], To: "other/q", FromTop: true})
	r.await(counts{Processed: 2, Filtered: 1, Shelved: 1})
	enginetest.AwaitCounts(t, r.MustQueue(t, "other", "q"), counts{Processed: 1})
	for _, state := range []record.State{record.Processed, record.Filtered, record.Shelved} {
		r.act(operate.BulkAction{Action: record.Purge, Filter: &record.Filter{State: state}})
	}
	r.await(counts{})
	want.Requeued = 1
	want.Filtered = 1
	want.Moved = 1
	r.wantTotals("c/q", want)

	// The queue is renamed, and the other channel is removed.
	r.Stop()
	r.Setup.Channels = []string{"name: c\ndevices:\n- {name: in, type: tap}\n- {name: inbox, type: queue, renamed_from: q}\n" + one}
	r.Node = enginetest.Start(t, r.Setup)
	enginetest.Eventually(t, func() error {
		return unless(len(r.sqlColumn(`SELECT xid::text FROM sluice.tally`)) == 0, "some tallies are not folded")
	})
	r.wantTotals("c/inbox", want)
	r.wantTotals("other/q", telemetry.Totals{Received: 1, Processed: 1})
}

func TestDailyTotalsCountWhatASynchronousQueueReturns(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("mode: synchronous", one))
	r.answer("one", devices.Fail(devices.Permanent(io.EOF)), "bad")
	r.tap.Emit(t.Context(), enginetest.Message("", "", "good"))
	r.tap.Emit(t.Context(), enginetest.Message("", "", "bad"))
	r.wantTotals("c/q", telemetry.Totals{Received: 2, Processed: 1, Errored: 1})
}
