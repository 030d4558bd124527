package repository_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

func wantDays(t *testing.T, db *repository.DB, want string) {
	t.Helper()
	totals, err := monitor.DailyTotals(t.Context(), db, 0, time.Time{}, time.Now().AddDate(0, 0, 2))
	must(t, err)
	var got string
	for _, total := range totals {
		got += fmt.Sprint(total.Day.Format(time.DateOnly), total.Totals)
	}
	if got != want {
		t.Errorf("the totals are %s, want %s", got, want)
	}
}

func TestDailyTotalsStartFromTheSamplesAndAreKeptForThirteenMonths(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	migrateToFirstRelease(t, url)
	conn := connect(t, url)
	exec(t, conn, `
		INSERT INTO sluice.queue (channel, name) VALUES ('c', 'q'); INSERT INTO sluice.total (queue_id) VALUES (1);
		INSERT INTO sluice.tally (queue_id, queued) VALUES (1, 7);
		INSERT INTO sluice.sample SELECT at::timestamptz, at::timestamptz, 10, 7, 2, 1, 5, 1, 0, 0, 0, 0, step, 1
		FROM unnest('{2020-01-31 22:00Z, 2020-01-31 23:00Z, 2020-02-01 00:00Z}'::text[]) AS at, unnest('{600, 3600}'::int[]) AS step`)
	db := open(t, url)
	exec(t, conn, `INSERT INTO sluice.tally (queue_id, queued, day) VALUES (1, 5, '2020-02-01'), (1, 3, '2020-02-02')`)
	const february = "2020-02-01{15 7 2 1 0 0 true}2020-02-02{3 0 0 0 0 0 false}"
	for range 2 {
		wantDays(t, db, "2020-01-31{20 14 4 2 0 0 true}"+february)
		fold(t, db)
	}

	week := telemetry.Periods()[3]
	samples, err := monitor.Samples(t.Context(), db, []record.QueueID{1}, week, time.Date(2020, 2, 2, 0, 0, 0, 0, time.UTC))
	must(t, err)
	if _, known := samples[0].LatencyPercentile(50); known {
		t.Error("a sample without a histogram has a median")
	}
	must(t, monitor.PruneSamples(t.Context(), db, time.Date(2021, 3, 31, 0, 0, 0, 0, time.UTC)))
	wantDays(t, db, february)
}

func TestReportsAddUpTheirHistograms(t *testing.T) {
	t.Parallel()
	db := open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	now := time.Now()
	var all telemetry.Histogram
	for serial, latencies := range [][]float64{{0.01, 0.01, 2}, {}, {0.01, 0.5}} {
		a := telemetry.Activity{Received: 1, Processed: int64(len(latencies))}
		for _, seconds := range latencies {
			a.Latencies.Observe(seconds)
			all.Observe(seconds)
		}
		report := &monitor.Report{Serial: int64(serial), At: now, Queues: map[record.QueueID]telemetry.Activity{lease.Queue: a}}
		must(t, monitor.AddReport(t.Context(), db, report))
	}
	for _, p := range telemetry.Periods() {
		samples, err := monitor.Samples(t.Context(), db, []record.QueueID{lease.Queue}, p, now)
		must(t, err)
		if len(samples) != 1 || fmt.Sprint(samples[0].Latencies) != fmt.Sprint(all) {
			t.Errorf("the %s has %v, want the histogram %v", p.Name, samples, all)
		}
	}
}
