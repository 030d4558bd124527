package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// CountReturned counts a failed message that was returned to its source, and so was not stored.
func CountReturned(ctx context.Context, db *repository.DB, queue record.QueueID) error {
	var batch pgx.Batch
	batch.Queue(fragment.TallySQL(`SELECT '', 'returned', 1, 0`, fragment.ByAttempt), int32(queue))
	return db.Send(ctx, &batch)
}

// FoldCounts deletes the tallies and adds them to their totals, which keeps it cheap to read the counts. The same
// statement adds them to the daily totals, so each commit counts there exactly once. It does nothing while another
// node is folding. It returns the queues that had tallies.
//
// It also advances each total's horizon, the transaction id from which readers look for tallies. Every transaction
// below the new horizon has ended, so no tally can appear there, and readers can skip the deleted rows.
func FoldCounts(ctx context.Context, db *repository.DB) (changed []record.QueueID, err error) {
	var batch pgx.Batch
	var queue record.QueueID
	pg.AddQuery(&batch, `
		WITH folded AS (
			DELETE FROM sluice.tally WHERE ctid = ANY (ARRAY(
				SELECT t.ctid FROM sluice.total c, LATERAL (
					SELECT ctid FROM sluice.tally WHERE queue_id = c.queue_id AND xid >= c.horizon OFFSET 0) t
				WHERE (SELECT pg_try_advisory_xact_lock($1, 0))))
			RETURNING *),
		daily AS (
			INSERT INTO sluice.daily_total AS d (day, queue_id, received, processed, filtered, errored, requeued, moved)
			SELECT * FROM (SELECT day, queue_id, `+fragment.DailySumsSQL+` FROM folded WHERE day IS NOT NULL GROUP BY day, queue_id) t
			WHERE `+fragment.AnyDailyCountSQL+`
			ON CONFLICT (day, queue_id) DO UPDATE SET received = d.received + excluded.received,
				processed = d.processed + excluded.processed, filtered = d.filtered + excluded.filtered,
				errored = d.errored + excluded.errored, requeued = d.requeued + excluded.requeued, moved = d.moved + excluded.moved)
		INSERT INTO sluice.total AS c (queue_id, horizon, queued, delayed, processed, filtered, errored, shelved, bytes, returned)
		SELECT queue_id, pg_snapshot_xmin(pg_current_snapshot()), `+fragment.TallySumsSQL+` FROM folded GROUP BY queue_id
		ON CONFLICT (queue_id) DO UPDATE SET horizon = excluded.horizon,
			queued = c.queued + excluded.queued, delayed = c.delayed + excluded.delayed,
			processed = c.processed + excluded.processed, filtered = c.filtered + excluded.filtered,
			errored = c.errored + excluded.errored, shelved = c.shelved + excluded.shelved,
			bytes = c.bytes + excluded.bytes, returned = c.returned + excluded.returned
		RETURNING queue_id`, []any{fragment.LockFold}, []any{&queue}, func() { changed = append(changed, queue) })
	err = db.Send(ctx, &batch)
	return changed, err
}

// ReadCounts returns the counts of one queue.
func ReadCounts(ctx context.Context, db *repository.DB, queue record.QueueID) (c record.Counts, err error) {
	const sql = `SELECT c.* FROM sluice.queue q, LATERAL ` + fragment.CountsSQL + ` c WHERE q.id = $1`
	err = db.Console.QueryRow(ctx, sql, int32(queue)).Scan(fragment.CountTargets(&c)...)
	return c, repository.MapNoRows(err)
}
