package repository_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/jobs"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// addProcessedSQL stores a processed message in the queue 1 for each of the times $1. It works on schema 7 too.
const addProcessedSQL = `
	WITH message AS (
		INSERT INTO sluice.message (id, received_at, trace_id, queue_id, size, key, source, source_id, fields, meta, body,
		  parent_id, hops, ahead)
		SELECT nextval('sluice.message_id'), at, gen_random_uuid(), 1, 1, '', '', '', '', '{}', 'x', 0, 0, false
		FROM unnest($1::timestamptz[]) AS at
		RETURNING id)
	INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history)
	SELECT id, 1, 'processed', 1, 1, 0, 0, '', '', '' FROM message`

var firstReceivedAt = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return firstReceivedAt.Add(time.Duration(n) * time.Second) }

// eachSecond returns n times, one second apart.
func eachSecond(n int) []time.Time {
	times := make([]time.Time, n)
	for i := range times {
		times[i] = second(i)
	}
	return times
}

func addProcessed(t *testing.T, conn *pgx.Conn, times []time.Time) {
	t.Helper()
	_, err := conn.Exec(t.Context(), addProcessedSQL, times)
	must(t, err)
}

func extendSpans(t *testing.T, db *repository.DB) {
	t.Helper()
	for more := true; more; {
		var err error
		more, err = messages.ExtendSpans(t.Context(), db)
		must(t, err)
	}
}

// scanAll returns the ids that a scan finds in the queue 1, in rising order, and how many messages it examined.
func scanAll(t *testing.T, db *repository.DB, scan search.Scan) (ids []int64, examined int) {
	t.Helper()
	for {
		found, err := search.ScanQueue(t.Context(), db, 1, scan)
		must(t, err)
		for _, m := range found.Messages {
			ids = append(ids, m.ID)
		}
		examined += found.Examined
		scan.Cursor = found.Cursor
		if scan.Cursor == 0 {
			break
		}
	}
	if !scan.OldestFirst {
		slices.Reverse(ids)
	}
	return ids, examined
}

func replayAll(t *testing.T, reader *repository.Reader, filter record.Filter) (ids []int64) {
	t.Helper()
	ranges, err := search.IDRanges(t.Context(), reader, "c", filter)
	must(t, err)
	for s := &ranges[0]; s.After < s.Last; {
		page, err := search.ReadNext(t.Context(), reader, s, filter)
		must(t, err)
		for _, m := range page {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func runJob(t *testing.T, db *repository.DB) {
	t.Helper()
	for {
		job, _, err := jobs.Claim(t.Context(), db, time.Hour)
		must(t, err)
		if job == nil {
			return
		}
		step, err := jobs.NextStep(t.Context(), db, job)
		must(t, err)
		_, err = jobs.RunStep(t.Context(), db, step)
		must(t, err)
	}
}

func TestATimeFilterIsExactWhateverTheOrderOfTimes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: scans 6,000 messages many times")
	}
	t.Parallel()
	const size = 6000
	random, times := rand.New(rand.NewPCG(1, 2)), eachSecond(size)
	for range 12 {
		times[random.IntN(size)] = second(random.IntN(size))
	}
	times[10], times[size-10] = time.Now().AddDate(50, 0, 0).Truncate(time.Second), second(-1_000_000)

	// The first release stored half of them.
	url := pgtest.URL(t)
	migrateToFirstRelease(t, url)
	conn := connect(t, url)
	exec(t, conn, `INSERT INTO sluice.queue (channel, name) VALUES ('c', 'q'); INSERT INTO sluice.total (queue_id) VALUES (1)`)
	stored := size / 2
	addProcessed(t, conn, times[:stored])
	db := open(t, url)
	reader, err := repository.OpenReader(t.Context(), url)
	must(t, err)
	t.Cleanup(reader.Close)

	picked := func(f record.Filter) (ids []int64) {
		for i, at := range times[:stored] {
			if !at.Before(f.Since) && (f.Until.IsZero() || at.Before(f.Until)) {
				ids = append(ids, int64(i+1))
			}
		}
		return ids
	}
	check := func(when string) {
		t.Helper()
		filters := []record.Filter{{Since: second(size)}, {Until: second(3)}, {Since: second(999), Until: second(1001)}}
		for range 4 {
			since := times[random.IntN(stored)]
			filters = append(filters, record.Filter{State: record.Processed, Since: since,
				Until: since.Add(time.Duration(random.IntN(1500)) * time.Second)})
		}
		for _, f := range filters {
			oldest, _ := scanAll(t, db, search.Scan{Filter: f, Limit: 300, OldestFirst: true})
			newest, _ := scanAll(t, db, search.Scan{Filter: f, Limit: 300})
			results := map[string][]int64{"oldest first": oldest, "newest first": newest, "a replay": replayAll(t, reader, f)}
			for name, got := range results {
				if want := picked(f); !slices.Equal(got, want) {
					t.Fatalf("%s, %s from %s to %s gives %d messages, want %d", when, name, f.Since, f.Until, len(got), len(want))
				}
			}
		}
	}
	check("without spans")
	for _, more := range []int{1, 700, 1299, 1000} {
		extendSpans(t, db)
		addProcessed(t, conn, times[stored:stored+more])
		stored += more
		check(fmt.Sprintf("with %d beyond the spans", more))
	}

	// The message from the future does not end a job, and one that is stored after the job is left alone.
	extendSpans(t, db)
	filter := record.Filter{State: record.Processed, Since: second(1500)}
	_, err = jobs.Create(t.Context(), db, 1, record.JobRequest{Action: record.Purge, Filter: filter}, "")
	must(t, err)
	addProcessed(t, conn, []time.Time{second(2000)})
	exec(t, conn, fmt.Sprint(`UPDATE sluice.outcome SET settled_at = '2020-01-02' WHERE id > `, size))
	runJob(t, db)
	must(t, messages.DropEmptySpans(t.Context(), db))
	if left, _ := scanAll(t, db, search.Scan{Filter: filter, Limit: 300}); !slices.Equal(left, []int64{size + 1}) {
		t.Errorf("the job left %d messages", len(left))
	}
	filter = record.Filter{Until: filter.Since}
	if left, _ := scanAll(t, db, search.Scan{Filter: filter, Limit: 300}); !slices.Equal(left, picked(filter)) {
		t.Errorf("of the earlier messages %d are found, want %d", len(left), len(picked(filter)))
	}
}

// rowsRead closes db, and returns how many rows have been read from a table, by any index or none.
func rowsRead(t *testing.T, db *repository.DB, conn *pgx.Conn, table string) (read int) {
	t.Helper()
	db.Close()
	// A connection reports what it has read when it ends.
	enginetest.Eventually(t, func() error {
		return conn.QueryRow(t.Context(), `
			SELECT 1 WHERE NOT EXISTS (SELECT FROM pg_stat_activity
			WHERE datname = current_database() AND application_name LIKE 'sluice %')`).Scan(nil)
	})
	must(t, conn.QueryRow(t.Context(), `
		SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = t.relid)
		FROM pg_stat_user_tables t WHERE relname = $1`, table).Scan(&read))
	return read
}

func TestATimeFilterReadsOnlyTheSpansThatOverlapIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores 30,000 messages")
	}
	t.Parallel()
	const size = 30_000
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	_, err := cluster.RegisterQueue(t.Context(), db, "c", "q")
	must(t, err)
	times := eachSecond(size)
	times[5] = second(size)
	addProcessed(t, conn, times)
	extendSpans(t, db)
	before := rowsRead(t, db, conn, "message")
	if before > size+100 {
		t.Errorf("making the spans read %d messages", before)
	}

	db = open(t, url)
	for _, oldestFirst := range []bool{false, true} {
		ids, examined := scanAll(t, db, search.Scan{Filter: record.Filter{Since: second(size - 1)}, Limit: 10, OldestFirst: oldestFirst})
		if !slices.Equal(ids, []int64{6, size}) || examined != 2000 {
			t.Errorf("found %v, after examining %d", ids, examined)
		}
	}
	if read := rowsRead(t, db, conn, "message") - before; read > 10_000 {
		t.Errorf("the filters read %d messages", read)
	}

	db = open(t, url)
	exec(t, conn, `DELETE FROM sluice.message WHERE id <> 2000`)
	must(t, messages.DropEmptySpans(t.Context(), db))
	var spans string
	must(t, conn.QueryRow(t.Context(), `SELECT string_agg(after_id || '-' || last_id, ' ') FROM sluice.span`).Scan(&spans))
	if spans != "1000-2000" {
		t.Errorf("the spans left are %s", spans)
	}
}

func TestOldMessagesThatWereSettledLateAreNotReadByEveryPurge(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores and purges 5,500 messages")
	}
	t.Parallel()
	var purger messages.Purger
	const size = 5500
	url := pgtest.URL(t)
	db, conn := open(t, url), connect(t, url)
	queue, err := cluster.RegisterQueue(t.Context(), db, "c", "q")
	must(t, err)
	addProcessed(t, conn, eachSecond(size))
	purge := func(cutoff time.Time) (purged, steps int) {
		for after := int64(0); steps == 0 || after != 0; steps++ {
			var n int
			n, after, err = purger.Step(t.Context(), db, queue, record.Processed, cutoff, after)
			must(t, err)
			purged += n
		}
		return purged, steps
	}
	yesterday := time.Now().Add(-24 * time.Hour)
	for i, c := range []struct {
		cutoff        time.Time
		purged, steps int
	}{
		{cutoff: yesterday, purged: 0, steps: 6},
		{cutoff: yesterday.Add(time.Minute), purged: 0, steps: 1},
		{cutoff: time.Now().Add(time.Second), purged: size, steps: 6},
	} {
		purged, steps := purge(c.cutoff)
		if purged != c.purged || steps != c.steps {
			t.Errorf("run %d purged %d in %d steps, want %d in %d", i, purged, steps, c.purged, c.steps)
		}
	}
}
