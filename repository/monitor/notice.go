package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// noticesSQL gives the first notice of each queue and destination, with how many are waiting there.
const noticesSQL = `
	SELECT n.id, n.queue_id, q.channel, q.name, n.destination, n.content, n.created_at, n.due_at <= now(), n.attempts, n.failure, w.waiting
	FROM (SELECT queue_id, destination, min(id) AS id, count(*) AS waiting FROM sluice.notice GROUP BY queue_id, destination) w,
	     LATERAL (SELECT * FROM sluice.notice WHERE (queue_id, destination, id) = (w.queue_id, w.destination, w.id) OFFSET 0) n,
	     LATERAL (SELECT * FROM sluice.queue WHERE id = w.queue_id OFFSET 0) q
	ORDER BY n.due_at, n.id`

// Notices returns the next notice of each queue and destination, for an operator.
func Notices(ctx context.Context, db *repository.DB) ([]telemetry.Notice, error) {
	rows, _ := db.Console.Query(ctx, noticesSQL)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[telemetry.Notice])
}

// NextNotices is [Notices] on the Work pool, for the node that delivers them. The notice that has been due the longest
// is first.
func NextNotices(ctx context.Context, db *repository.DB) (notices []telemetry.Notice, err error) {
	var batch pgx.Batch
	batch.Queue(noticesSQL).Query(func(rows pgx.Rows) (err error) {
		notices, err = pgx.CollectRows(rows, pgx.RowToStructByPos[telemetry.Notice])
		return err
	})
	err = db.Send(ctx, &batch)
	return notices, err
}

const thisNotice = ` WHERE queue_id = $1 AND destination = $2 AND id = $3`

// ClaimNotice reserves a notice for one attempt that lasts at most length. It reports false if another node was first.
func ClaimNotice(ctx context.Context, db *repository.DB, n telemetry.Notice, length time.Duration) (bool, error) {
	const sql = `UPDATE sluice.notice SET attempts = attempts + 1, due_at = now() + $5::interval` + thisNotice + ` AND attempts = $4`
	return changeNotice(ctx, db, n, sql, n.Attempts, length)
}

// PostponeNotice records that a claimed attempt failed, and makes the notice due again after wait.
func PostponeNotice(ctx context.Context, db *repository.DB, n telemetry.Notice, failure string, wait time.Duration) error {
	const sql = `UPDATE sluice.notice SET failure = $5, due_at = now() + $6::interval` + thisNotice + ` AND attempts = $4`
	_, err := changeNotice(ctx, db, n, sql, n.Attempts+1, record.ValidText(failure), wait)
	return err
}

// DeleteNotice deletes a notice, and reports whether it was still there.
func DeleteNotice(ctx context.Context, db *repository.DB, n telemetry.Notice) (bool, error) {
	return changeNotice(ctx, db, n, `DELETE FROM sluice.notice`+thisNotice)
}

// changeNotice runs a statement that has [thisNotice] as its condition, and reports whether it changed a row. args
// start at $4.
func changeNotice(ctx context.Context, db *repository.DB, n telemetry.Notice, sql string, args ...any) (changed bool, err error) {
	var batch pgx.Batch
	pg.AddQuery(&batch, sql+` RETURNING true`, append([]any{int32(n.QueueID), n.Destination, n.ID}, args...), []any{&changed}, func() {})
	err = db.Send(ctx, &batch)
	return changed && err == nil, err
}
