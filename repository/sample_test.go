package repository_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

func TestReportsAddUpOnceInEveryPeriodUntilTheyArePruned(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.URL(t)
	a, b := open(t, url), open(t, url)
	lease, _ := claim(t, a, "a")
	store(t, a, lease.Queue, 3)
	at, link := time.Now().Truncate(time.Hour), monitor.Link{From: lease.Queue, To: 9}
	for i, db := range []*repository.DB{a, b, a} {
		must(t, monitor.AddReport(ctx, db, &monitor.Report{Serial: 1, At: at, Handovers: map[monitor.Link]int64{link: 4},
			Queues: map[record.QueueID]telemetry.Activity{lease.Queue: {Received: 5, Processed: 2, LatencySum: 3,
				LatencyMax: float64(i + 1)}}}))
	}
	if handed, err := monitor.Handovers(ctx, a, at, at.Add(time.Minute)); err != nil || handed[link] != 8 {
		t.Errorf("the hand-overs are %v, %v", handed, err)
	}
	want := telemetry.Activity{Received: 10, Processed: 4, LatencySum: 6, LatencyMax: 2}
	for _, p := range telemetry.Periods() {
		must(t, monitor.PruneSamples(ctx, a, at.Add(p.Length)))
		samples, err := monitor.Samples(ctx, a, []record.QueueID{lease.Queue}, p, at)
		must(t, err)
		if len(samples) != 1 || !reflect.DeepEqual(samples[0].Activity, want) || samples[0].Queued != 3 || samples[0].Through.Sub(at) != telemetry.SampleInterval {
			t.Errorf("the %s has %+v", p.Name, samples)
		}
		must(t, monitor.PruneSamples(ctx, a, at.Add(p.Length+p.Step)))
		samples, err = monitor.Samples(ctx, a, []record.QueueID{lease.Queue}, p, at)
		if err != nil || len(samples) > 0 {
			t.Errorf("the %s keeps %+v, %v", p.Name, samples, err)
		}
	}
}

func TestAnOldSnapshotIsNamedWithoutItsQuery(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs 10,000 transactions")
	}
	t.Parallel()
	url := pgtest.URL(t)
	db, report, writer := open(t, url), connect(t, url+"&application_name=report"), connect(t, url)
	find := func() (found []telemetry.Blocker) {
		blockers, err := monitor.VacuumBlockers(t.Context(), db)
		must(t, err)
		return slices.DeleteFunc(blockers, func(b telemetry.Blocker) bool { return b.Name != fmt.Sprint(report.PgConn().PID()) })
	}
	exec(t, report, `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'confidential'`)
	exec(t, writer, `DO $$ BEGIN FOR i IN 1..10000 LOOP PERFORM pg_current_xact_id(); ROLLBACK; END LOOP; END $$`)
	found := find()
	if len(found) != 1 || found[0].Application != "report" || found[0].Since.IsZero() || strings.Contains(fmt.Sprint(found), "confidential") {
		t.Errorf("the blockers are %+v", found)
	}
	exec(t, report, `COMMIT`)
	if found := find(); len(found) > 0 {
		t.Errorf("after the commit the blockers are %+v", found)
	}
}
