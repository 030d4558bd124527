package repository_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/devicestate"
	"github.com/sluice-engine/sluice/repository/jobs"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/monitor"
	"github.com/sluice-engine/sluice/repository/search"
)

// fillTablesSQL gives the one queue 10,000 messages in each of four states, and then 10,000 fresh ones, with ids far from the
// sequence's. The delayed messages come first. Most messages share one trace.
const fillTablesSQL = `
	INSERT INTO sluice.message (id, received_at, trace_id, queue_id, size, key, source, source_id, fields, meta, body, parent_id, hops, ahead)
	SELECT n, now(), CASE WHEN n BETWEEN 3000 AND 39000 THEN rpad('ff', 32, '0')::uuid ELSE gen_random_uuid() END,
	       1, 2, 'bulk', 'in', n, '{"f":"bulk"}', '{}', 'x', 0, 0, true FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.pending (id, queue_id, size, meta_size, key, delayed, due_at, since, device, doubt)
	SELECT n, 1, 1, 2, 'bulk', n <= 11000, now() + interval '1h', now(), 'erp',
	       CASE WHEN n > 15000 THEN '{"since":"2026-03-01T14:30:00Z","doubtful":true}' END FROM generate_series(1001, 21000) n;
	INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history)
	SELECT n, 1, CASE WHEN n > 31000 THEN 'errored' ELSE 'processed' END::sluice.state, 1, 1, 0, 0, '', '', ''
	FROM generate_series(21001, 41000) n;
	INSERT INTO sluice.arrival (message_id, expires_at, queue_id, source, source_id)
	SELECT n, now() + interval '1h', 1, 'in', n FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.receipt SELECT now() + interval '1h', false, 'origin', n, 'h' FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.piece SELECT n, 1, 1, 'y' FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.field SELECT n, 1, 'f', 'bulk' FROM generate_series(1001, 41000) n;
	INSERT INTO sluice.tally (queue_id, queued, delayed) VALUES (1, 20000, 10000);
	UPDATE sluice.watermark SET id = 41000;
	INSERT INTO sluice.message (id, received_at, trace_id, queue_id, size, key, source, source_id, fields, meta, body,
	                            parent_id, hops, ahead)
	SELECT n, now(), gen_random_uuid(), 1, 1, 'bulk', 'in', n, '', '{}', 'x', 0, 0, true FROM generate_series(41001, 51000) n;
	SELECT setval('sluice.message_id', 60000)`

// exercise runs each statement that a busy server runs, on a few messages.
func exercise(t *testing.T, db *repository.DB, lease repository.Lease) {
	ctx, queue := t.Context(), lease.Queue
	check := func(results ...any) {
		t.Helper()
		if err, failed := results[len(results)-1].(error); failed {
			t.Fatal(err)
		}
	}
	s := store(t, db, queue, 8)
	ids := []int64{s[0].Ref.ID, s[1].Ref.ID, s[2].Ref.ID}
	s[0].ErasesBody = true
	s[1].Progress = record.Progress{State: record.Errored, HoldsKey: true}
	s[2].State = record.Errored
	s[3].State = record.Queued
	s[4].Progress = record.Progress{State: record.Delayed, DueAt: time.Now()}
	check(messages.ReadControl(ctx, db, lease, 0, true))
	check(messages.Read(ctx, db, queue, messages.Range{Limit: 10, SkipHeld: true, SkipPaused: true}))
	check(messages.Read(ctx, db, queue, messages.Range{Limit: 10, Key: "1"}))
	check(messages.Read(ctx, db, queue, messages.Range{Limit: 10, After: ids[0] - 1, Horizon: messages.Horizon{At: time.Now(), ID: 1}}))
	check(messages.Retries(ctx, db, queue, messages.Horizon{At: time.Now(), ID: 1}, 10))
	check(messages.Load(ctx, db, queue, []record.Ref{s[0].Ref, s[1].Ref, s[3].Ref, {ID: 2000, Size: 1 << 20}}))
	check(new(messages.Settler).Settle(ctx, db, lease, s[:1]))
	check(new(messages.Settler).Settle(ctx, db, lease, s[1:]))
	check(messages.Unsettled(ctx, db, queue, s))
	check(messages.Oldest(ctx, db, queue, 0, 10))
	check(messages.ClaimedDedupKeys(ctx, db, queue, []string{"k"}, time.Now()))
	check(search.ReadObstacles(ctx, db, queue, ids[0], "1", true))
	check(search.ReadObstacles(ctx, db, queue, ids[0], "1", false))
	check(search.FirstFailing(ctx, db, []search.DeviceAddress{{Queue: queue, Device: "erp"}, {Queue: queue, Device: "crm"}}))
	check(search.ReadOtherMessages(ctx, db, queue, 12000, "bulk"))
	check(search.ReadOtherMessages(ctx, db, queue, ids[0], "1"))
	check(search.StoppedKeys(ctx, db, queue))
	check(search.BlockedMessages(ctx, db, queue, 3))
	check(messages.ReleaseKeylessHolds(ctx, db, queue))
	check(new(messages.Purger).Step(ctx, db, queue, record.Processed, time.Now().Add(-time.Hour), 0))
	check(devicestate.StoreReceipts(ctx, db, devicestate.ReceiptBatch{Queue: queue, Source: "in", Origin: "origin",
		Handles: map[string]string{"2000": "h"}}))
	check(devicestate.DroppedSourceIDs(ctx, db, queue, "in", []string{"2000", "5000", "40000"}))
	check(devicestate.Receipts(ctx, db, "origin", []string{"2000"}))
	check(devicestate.FinishReceipts(ctx, db, "origin", []string{"2000"}, time.Now()))
	check(devicestate.WaitingReceipts(ctx, db, queue, "in", "origin", []string{"5000", "40000"}, time.Now()))
	check(devicestate.WriteJournal(ctx, db, queue,
		[]devicestate.JournalEntry{{Key: "k", Message: ids[0], Version: "1", Value: []byte("v")}}, time.Now()))
	check(devicestate.ReadJournal(ctx, db, []string{"k"}))
	check(messages.SweepStep(ctx, db))
	check(messages.QueueDueMessages(ctx, db, lease, time.Now(), messages.Range{Limit: 10, SkipHeld: true, SkipPaused: true}))
	for _, kind := range []messages.CommandKind{messages.RetryCommand, messages.ErrorCommand, messages.SkipCommand} {
		check(messages.StoreCommand(ctx, db, queue, messages.Command{Message: s[3].Ref.ID, Kind: kind}))
		check(messages.ApplyCommand(ctx, db, lease, s[3].Ref.ID, messages.CommandContext{RetryAt: time.Now()}))
	}
	check(messages.FoldCounts(ctx, db))
	check(messages.RaiseWatermark(ctx, db, queue))
	check(monitor.AddReport(ctx, db, &monitor.Report{Serial: ids[0], At: time.Now(),
		Queues: map[record.QueueID]telemetry.Activity{queue: {}}}))
	check(monitor.ReadStorage(ctx, db, queue, record.Counts{Queued: 1, Processed: 1}))
	check(search.QueueStatuses(ctx, db, []record.QueueID{queue}))
	check(monitor.Gauges(ctx, db, []record.QueueID{queue}))
	check(search.Message(ctx, db, ids[0]))
	check(search.Body(ctx, db, ids[0], true, 10))
	check(search.Contents(ctx, db, queue, []int64{2000}))
	check(search.Copies(ctx, db, 0, 10))
	check(search.Trace(ctx, db, [16]byte{0xff}, 10))
	check(search.Successors(ctx, db, ids[0], time.Time{}, 10))
	check(search.ByTerm(ctx, db, "ff000000000000000000000000000000", 10))
	for _, term := range []string{"bulk", " BULK", "äbsent", "2000"} {
		check(search.ByTerm(ctx, db, term, 10))
	}
	for _, term := range []string{"B", "ff000000"} {
		check(search.ByPrefix(ctx, db, term, 5))
	}
	check(search.OpenContaining(ctx, db, "absent", 10))
	check(search.KeysLike(ctx, db, queue, "bulk"))
	filters := []record.Filter{{}, {State: record.Queued, Key: "bulk"}, {Fields: map[string]string{"f": "Bulk"}}}
	for _, state := range []record.State{record.Queued, record.Delayed, record.Processed, record.Filtered} {
		filters = append(filters, record.Filter{State: state})
	}
	for _, filter := range filters {
		check(search.ScanQueue(ctx, db, queue, search.Scan{Filter: filter, Limit: 10}))
	}
	for i, action := range []record.Action{record.Purge, record.Requeue, record.Shelve} {
		check(jobs.Create(ctx, db, queue, record.JobRequest{Action: action, Erases: action == record.Shelve, IDs: ids[i : i+1]}, ""))
		job, _, err := jobs.Claim(ctx, db, time.Second)
		check(err)
		step, err := jobs.NextStep(ctx, db, job)
		check(err)
		check(jobs.ReadForCopy(ctx, db, step))
		check(jobs.RunStep(ctx, db, step))
	}
	check(search.Failures(ctx, db, queue, 0, 10, func(search.Failure) {}))
}

// Plans are made while the statistics say that every table is empty, and are then used on full ones.
func TestNoStatementScansAFullTable(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: fills the tables with 40,000 messages")
	}
	t.Parallel()
	url := pgtest.URL(t)
	db, conn := open(t, url+"&pool_max_conns=1"), connect(t, url)
	lease, session := claim(t, db, "a")
	for _, table := range []string{"message", "piece", "pending", "outcome", "arrival", "receipt", "field", "tally"} {
		exec(t, conn, `ALTER TABLE sluice.`+table+` SET (autovacuum_enabled = off)`)
	}
	exec(t, conn, `VACUUM ANALYZE`)
	exercise(t, db, lease)
	exec(t, conn, fillTablesSQL+`; SELECT pg_stat_force_next_flush()`)
	exec(t, conn, `SELECT pg_stat_reset()`)
	exercise(t, db, lease)

	// A connection reports what it has read when it ends. Only the pages show a scan of an index that returns few rows.
	session.Close()
	db.Close()
	enginetest.Eventually(t, func() error {
		return conn.QueryRow(t.Context(), `
			SELECT 1 WHERE NOT EXISTS (SELECT FROM pg_stat_activity
			WHERE datname = current_database() AND application_name LIKE 'sluice %')`).Scan(nil)
	})
	rows, _ := conn.Query(t.Context(), `
		SELECT 'rows of ' || indexrelname, idx_tup_read FROM pg_stat_user_indexes
		UNION ALL SELECT 'rows of ' || relname, seq_tup_read FROM pg_stat_user_tables
		UNION ALL SELECT 'pages of ' || indexrelname, idx_blks_hit + idx_blks_read FROM pg_statio_user_indexes`)
	var name string
	var read, total int
	_, err := pgx.ForEachRow(rows, []any{&name, &read}, func() error {
		total += read
		if read > 5000 {
			t.Errorf("%d %s were read", read, name)
		}
		return nil
	})
	must(t, err)
	if total == 0 {
		t.Error("no reads were reported")
	}
}
