package repository_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

// bulk gives the one queue 10,000 messages in each of four states, with ids far from the sequence's. The delayed come first, and most share one trace.
const bulk = `
	INSERT INTO sluice.message (id, received_at, trace_id, queue_id, size, key, source, source_id, fields, meta, body, parent_id, hops, ahead)
	SELECT n, now(), CASE WHEN n BETWEEN 3000 AND 39000 THEN rpad('ff', 32, '0')::uuid ELSE gen_random_uuid() END,
	       1, 2, 'bulk', 'in', n, '{"f":"bulk"}', '{}', 'x', 0, 0, true FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.pending (id, queue_id, size, meta_size, key, delayed, due_at, since, device, doubt)
	SELECT n, 1, 1, 2, 'bulk', n <= 11000, now() + interval '1h', now(), 'erp',
	       CASE WHEN n > 15000 THEN '{"since":"2026-03-01T14:30:00Z","doubtful":true}' END FROM generate_series(1001, 21000) n;
	INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history)
	SELECT n, 1, CASE WHEN n > 31000 THEN 'errored' ELSE 'processed' END::sluice.state, 1, 1, 0, 0, '', '', '' FROM generate_series(21001, 41000) n;
	INSERT INTO sluice.arrival (message_id, expires_at, queue_id, source, source_id)
	SELECT n, now() + interval '1h', 1, 'in', n FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.arrival (message_id, expires_at, queue_id, source, source_id, orphan)
	SELECT n, now() + interval '1h', 1, 'in', n, true FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.receipt SELECT now() + interval '1h', false, 'origin', n, 'h' FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.piece SELECT n, 1, 1, 'y' FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.field SELECT n, 1, 'f', 'bulk' FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.tally (queue_id, queued, delayed) VALUES (1, 10000, 10000);
	SELECT setval('sluice.message_id', 50000)`

// exercise runs each statement that a busy server does, on a few messages.
func exercise(t *testing.T, db *repository.DB, lease repository.Lease) {
	ctx, queue := t.Context(), lease.Queue
	check := func(results ...any) {
		t.Helper()
		if err, failed := results[len(results)-1].(error); failed {
			t.Fatal(err)
		}
	}
	s := store(t, db, queue, 6)
	ids := []int64{s[0].Ref.ID, s[1].Ref.ID, s[2].Ref.ID}
	s[1].State, s[2].State, s[3].State, s[4].State, s[4].DueAt = repository.Errored, repository.Errored, repository.Queued, repository.Delayed, time.Now()
	s[0].Erases, s[1].Holds = true, true
	check(db.Control(ctx, lease, 0, true))
	check(db.Read(ctx, queue, repository.Range{Limit: 10, Holds: true, PausedKeys: true}))
	check(db.Read(ctx, queue, repository.Range{Limit: 10, Key: "1"}))
	check(db.Read(ctx, queue, repository.Range{Limit: 10, After: ids[0] - 1, Horizon: repository.Horizon{At: time.Now(), ID: 1}}))
	check(db.Retries(ctx, queue, repository.Horizon{At: time.Now(), ID: 1}, 10))
	check(db.Load(ctx, queue, []repository.Ref{s[0].Ref, s[1].Ref, s[3].Ref, {ID: 2000, Size: 1 << 20}}))
	check(db.Settle(ctx, lease, s[:1]))
	check(db.Settle(ctx, lease, s[1:]))
	check(db.Unsettled(ctx, queue, s))
	check(db.Oldest(ctx, queue, 0, 10))
	check(db.Claimed(ctx, queue, []string{"k"}, time.Now()))
	check(db.Obstacles(ctx, queue, ids[0], "1", true))
	check(db.Obstacles(ctx, queue, ids[0], "1", false))
	check(db.FirstFailing(ctx, []repository.DeviceAddress{{Queue: queue, Device: "erp"}, {Queue: queue, Device: "crm"}}))
	check(db.Others(ctx, queue, 12000, "bulk"))
	check(db.Others(ctx, queue, ids[0], "1"))
	check(db.StoppedKeys(ctx, queue))
	check(db.DropHolds(ctx, queue, true))
	check(db.PurgeStep(ctx, queue, repository.Processed, time.Now().Add(-time.Hour), 0))
	check(db.KeepReceipts(ctx, repository.Keeping{Queue: queue, Source: "in", Origin: "origin", Handles: map[string]string{"2000": "h"}}))
	check(db.Dropped(ctx, queue, "in", []string{"2000", "5000", "40000"}))
	check(db.Receipts(ctx, "origin", []string{"2000"}))
	check(db.FinishReceipts(ctx, "origin", []string{"2000"}, time.Now()))
	check(db.WaitingReceipts(ctx, queue, "in", "origin", []string{"5000", "40000"}, time.Now()))
	check(db.WriteJournal(ctx, queue, []repository.JournalEntry{{Key: "k", Message: ids[0], Version: "1", Value: []byte("v")}}, time.Now()))
	check(db.ReadJournal(ctx, []string{"k"}))
	check(db.SweepStep(ctx))
	check(db.ReturnDue(ctx, lease, time.Now(), repository.Range{Limit: 10, Holds: true, PausedKeys: true}))
	for _, kind := range []repository.WishKind{repository.WishRetry, repository.WishError, repository.WishSkip} {
		check(db.AddWish(ctx, queue, repository.Wish{Message: s[3].Ref.ID, Kind: kind}))
		check(db.Grant(ctx, lease, s[3].Ref.ID, repository.GrantTerms{RetryAt: time.Now(), Scrub: record.WithoutQuotes}))
	}
	check(db.FoldCounts(ctx))
	check(db.Report(ctx, &repository.Report{Serial: ids[0], At: time.Now(), Queues: map[repository.QueueID]repository.Activity{queue: {}}}))
	check(db.Upkeep(ctx, queue, repository.Counts{Queued: 1, Processed: 1}))
	check(db.Statuses(ctx, []repository.QueueID{queue}))
	check(db.Gauges(ctx, []repository.QueueID{queue}))
	check(db.Message(ctx, ids[0]))
	check(db.Body(ctx, ids[0], true, 10))
	check(db.Contents(ctx, queue, []int64{2000}))
	check(db.Copies(ctx, 0, 10))
	check(db.Trace(ctx, [16]byte{0xff}, 10))
	check(db.Successors(ctx, &repository.Summary{TraceID: [16]byte{0xff}}, time.Time{}, 20, 10))
	check(db.Search(ctx, "ff000000000000000000000000000000", 10))
	for _, term := range []string{"bulk", "absent", fmt.Sprint(ids[0])} {
		check(db.Search(ctx, term, 10))
	}
	filters := []repository.Filter{{}, {Fields: map[string]string{"f": "bulk"}}}
	for _, state := range []repository.State{repository.Queued, repository.Delayed, repository.Processed, repository.Filtered} {
		filters = append(filters, repository.Filter{State: state})
	}
	for _, filter := range filters {
		check(db.Scan(ctx, queue, repository.Scan{Filter: filter, Limit: 10}))
	}
	for i, action := range []repository.Action{repository.Purge, repository.Requeue, repository.Shelve} {
		check(db.AddJob(ctx, queue, repository.Request{Action: action, Erases: action == repository.Shelve, IDs: ids[i : i+1]}, ""))
		job, _, err := db.ClaimJob(ctx, time.Second)
		check(err)
		step, err := db.NextStep(ctx, job)
		check(err)
		check(db.Originals(ctx, step))
		check(db.TakeStep(ctx, step, record.WithoutQuotes))
	}
	check(db.Failures(ctx, queue, 0, 10, func(repository.Failure) {}))
}

// Plans are made while the statistics say that every table is empty, and are then used on full ones.
func TestNoStatementScansWhatHasPiledUp(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url+"&pool_max_conns=1"), connect(t, url)
	lease, session := claim(t, db, "a")
	for _, table := range []string{"message", "piece", "pending", "outcome", "arrival", "receipt", "field", "tally"} {
		exec(t, conn, `ALTER TABLE sluice.`+table+` SET (autovacuum_enabled = off)`)
	}
	exec(t, conn, `VACUUM ANALYZE`)
	exercise(t, db, lease)
	exec(t, conn, bulk)
	exercise(t, db, lease)

	// A connection reports what it has read when it ends.
	session.Close()
	db.Close()
	enginetest.Eventually(t, func() error {
		return conn.QueryRow(t.Context(), `
			SELECT 1 WHERE NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'sluice %')`).Scan(nil)
	})
	rows, _ := conn.Query(t.Context(), `
		SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes UNION ALL SELECT relname, seq_tup_read FROM pg_stat_user_tables`)
	var name string
	var read, total int
	_, err := pgx.ForEachRow(rows, []any{&name, &read}, func() error {
		if total += read; read > 5000 {
			t.Errorf("%d rows were read from %s", read, name)
		}
		return nil
	})
	if must(t, err); total == 0 {
		t.Error("no reads were reported")
	}
}
