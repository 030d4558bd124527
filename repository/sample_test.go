package repository_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestReportsAddUpOnceInEveryPeriodUntilTheyArePruned(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.URL(t)
	a, b := open(t, url), open(t, url)
	lease, _ := claim(t, a, "a")
	store(t, a, lease.Queue, 3)
	at, link := time.Now().Truncate(time.Hour), repository.Link{From: lease.Queue, To: 9}
	for i, db := range []*repository.DB{a, b, a} {
		must(t, db.Report(ctx, &repository.Report{Serial: 1, At: at, Handed: map[repository.Link]int64{link: 4},
			Queues: map[repository.QueueID]repository.Activity{lease.Queue: {Received: 5, Processed: 2, LatencySum: 3, LatencyMax: float64(i + 1)}}}))
	}
	if handed, err := a.Handed(ctx, at, at.Add(time.Minute)); err != nil || handed[link] != 8 {
		t.Errorf("the hand-overs are %v, %v", handed, err)
	}
	want := repository.Activity{Received: 10, Processed: 4, LatencySum: 6, LatencyMax: 2}
	for _, p := range repository.Periods() {
		must(t, a.PruneSamples(ctx, at.Add(p.Length)))
		samples, err := a.Samples(ctx, []repository.QueueID{lease.Queue}, p, at)
		if must(t, err); len(samples) != 1 || samples[0].Activity != want || samples[0].Queued != 3 || samples[0].Through.Sub(at) != repository.SampleEvery {
			t.Errorf("the %s has %+v", p.Name, samples)
		}
		must(t, a.PruneSamples(ctx, at.Add(p.Length+p.Step)))
		if samples, err = a.Samples(ctx, []repository.QueueID{lease.Queue}, p, at); err != nil || len(samples) > 0 {
			t.Errorf("the %s keeps %+v, %v", p.Name, samples, err)
		}
	}
}

func TestAnOldSnapshotIsNamedWithoutItsQuery(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, report, writer := open(t, url), connect(t, url+"&application_name=report"), connect(t, url)
	find := func() (found []repository.Blocker) {
		blockers, err := db.Blockers(t.Context())
		must(t, err)
		return slices.DeleteFunc(blockers, func(b repository.Blocker) bool { return b.Name != fmt.Sprint(report.PgConn().PID()) })
	}
	exec(t, report, `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'confidential'`)
	exec(t, writer, `DO $$ BEGIN FOR i IN 1..10000 LOOP PERFORM pg_current_xact_id(); ROLLBACK; END LOOP; END $$`)
	if found := find(); len(found) != 1 || found[0].Application != "report" || found[0].Since.IsZero() || strings.Contains(fmt.Sprint(found), "confidential") {
		t.Errorf("the blockers are %+v", found)
	}
	exec(t, report, `COMMIT`)
	if found := find(); len(found) > 0 {
		t.Errorf("after the commit the blockers are %+v", found)
	}
}
