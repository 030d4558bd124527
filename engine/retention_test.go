package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// newUnmaintainedRig returns a rig that is maintained only when the test says so.
func newUnmaintainedRig(t *testing.T, retention time.Duration, channels ...string) *rig {
	return newRigWith(t, enginetest.Setup{Channels: channels, Options: engine.Options{Retention: retention, Maintenance: new(schedule.Schedule)}})
}

// ageByTwoHours makes every message look as if it had come and ended that much earlier.
func (r *rig) ageByTwoHours() {
	r.t.Helper()
	r.sqlColumn(`WITH m AS (UPDATE sluice.message SET received_at = received_at - interval '2 hours')
		UPDATE sluice.outcome SET settled_at = settled_at - interval '2 hours'`)
}

// wantPurged runs maintenance, and checks that the counts then equal the rows.
func (r *rig) wantPurged(want int, left counts) {
	r.t.Helper()
	purged, err := r.Maintenance.Maintain(r.t.Context())
	r.must(err)
	equal(r.t, "purged", purged, want)
	r.await(left)
	waiting, settled := left.Queued+left.Delayed, left.Processed+left.Filtered+left.Errored+left.Shelved
	equalAll(r.t, "the stored, waiting and settled messages", r.sqlColumn(`SELECT concat_ws(' ', (SELECT count(*) FROM sluice.message),
		(SELECT count(*) FROM `+pgtest.WaitingSQL+` w), (SELECT coalesce(sum(earlier + 1), 0) FROM sluice.outcome))`),
		fmt.Sprint(waiting+settled, waiting, settled))
}

func TestRetentionIsSetByStateAndDefaultsToTheServers(t *testing.T) {
	t.Parallel()
	r := newUnmaintainedRig(t, 3*time.Hour, channel("retention: {processed: 1h, errored: 5h}", one))
	r.script("one", endAsNamed)
	ids := r.send("", "pass", "filter", "fail", "fail")
	r.await(counts{Processed: 1, Filtered: 1, Errored: 2})
	r.act(operate.BulkAction{Action: record.Shelve, IDs: ids[3:]})
	r.wantPurged(0, counts{Processed: 1, Filtered: 1, Errored: 1, Shelved: 1})
	r.ageByTwoHours()
	r.wantPurged(1, counts{Filtered: 1, Errored: 1, Shelved: 1})
	r.ageByTwoHours()
	r.wantPurged(2, counts{Errored: 1})
	r.ageByTwoHours()
	r.wantPurged(1, counts{})
	_, err := r.Message(t.Context(), ids[0])
	equal(t, "not found", errors.Is(err, errs.ErrNotFound), true)
}

func TestRetentionSparesWhatWaitsOrHoldsAndCountsFromTheEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newUnmaintainedRig(t, 0, channel("retention: 1h, on_error: hold", one))
	r.script("one", endAsNamed)
	ids := r.send("", "pass", "filter", "delay", "fail", "behind")
	r.await(counts{Processed: 1, Filtered: 1, Delayed: 1, Errored: 1, Queued: 1})
	r.ageByTwoHours()
	r.wantPurged(2, counts{Delayed: 1, Errored: 1, Queued: 1})

	r.act(operate.BulkAction{Action: record.Shelve, IDs: ids[3:4]})
	r.await(counts{Delayed: 1, Shelved: 1, Processed: 1})
	r.wantPurged(0, counts{Delayed: 1, Shelved: 1, Processed: 1})
	r.ageByTwoHours()
	r.wantPurged(2, counts{Delayed: 1})
}

func TestRetentionGoesInStepsAndLeavesOnlySourceIDs(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newUnmaintainedRig(t, time.Hour, channel("mode: batch, batch: {max_count: 1000}, fields: {n: .}"))
	var messages []*devices.Message
	for _, n := range numbers(2100) {
		messages = append(messages, enginetest.Message("marker"+n, "", "marker"+n))
	}
	r.emit(messages...)
	r.await(counts{Processed: 2100})
	r.ageByTwoHours()
	r.wantPurged(2100, counts{})
	equalAll(t, "the rows of each commit",
		r.sqlColumn(`SELECT count(*)::text FROM sluice.arrival GROUP BY xmin::text ORDER BY min(message_id)`), "1000", "1000", "100")
	equalAll(t, "the tables with a trace of them", r.tablesContaining("marker"), "arrival")
	equal(t, "duplicate", r.tap.Emit(t.Context(), enginetest.Message("marker7", "", "again"))[0].Duplicate, true)

	r.sqlColumn(`UPDATE sluice.arrival SET expires_at = now() - interval '1 minute'`)
	r.wantPurged(0, counts{})
	equalAll(t, "the tables with a trace of them", r.tablesContaining("marker"))
}

func TestRetentionRunsOnItsScheduleAndOnTheOwnerAlone(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newUnmaintainedRig(t, time.Microsecond, channel(""))
	r.send("", "a")
	r.await(counts{Processed: 1})
	everySecond, err := schedule.Parse("@every 1s", "")
	r.must(err)
	s := r.Setup
	s.Options.Maintenance = &everySecond
	other := enginetest.Start(t, s)
	purged, err := other.Maintenance.Maintain(t.Context())
	r.must(err)
	equal(t, "purged by the node that owns nothing", purged, 0)
	r.Stop()
	enginetest.AwaitCounts(t, other.MustQueue(t, "c", "q"), counts{})
}
