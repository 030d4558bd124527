package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Notice is the first of those that wait for one destination of one queue. The rest keep their order behind it.
type Notice struct {
	ID                          int64
	QueueID                     QueueID
	Channel, Queue, Destination string
	Content                     string
	CreatedAt                   time.Time
	// Due says that no try is under way, and that the wait after the last is over.
	Due      bool
	Attempts int
	// Failure is why the last try failed, if one has.
	Failure string
	// Waiting counts this notice and those behind it.
	Waiting int64
}

const noticesSQL = `
	SELECT n.id, n.queue_id, q.channel, q.name, n.destination, n.content, n.created_at, n.due_at <= now(), n.attempts, n.failure, w.waiting
	FROM (SELECT queue_id, destination, min(id) AS id, count(*) AS waiting FROM sluice.notice GROUP BY queue_id, destination) w,
	     LATERAL (SELECT * FROM sluice.notice WHERE (queue_id, destination, id) = (w.queue_id, w.destination, w.id) OFFSET 0) n,
	     LATERAL (SELECT * FROM sluice.queue WHERE id = w.queue_id OFFSET 0) q
	ORDER BY n.due_at, n.id`

// Notices lists what is next for each destination, for an operator.
func (db *DB) Notices(ctx context.Context) ([]Notice, error) {
	rows, _ := db.desk.Query(ctx, noticesSQL)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Notice])
}

// NextNotices is [DB.Notices] for the node that delivers them. The one that has been due the longest is first.
func (db *DB) NextNotices(ctx context.Context) (notices []Notice, err error) {
	var batch pgx.Batch
	batch.Queue(noticesSQL).Query(func(rows pgx.Rows) (err error) {
		notices, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Notice])
		return err
	})
	err = db.send(ctx, &batch)
	return notices, err
}

const thisNotice = ` WHERE queue_id = $1 AND destination = $2 AND id = $3`

// ClaimNotice reserves a notice for one try of at most the given length. It reports false if another node was first.
func (db *DB) ClaimNotice(ctx context.Context, n Notice, length time.Duration) (bool, error) {
	return db.changeNotice(ctx, n, `UPDATE sluice.notice SET attempts = attempts + 1, due_at = now() + $5::interval`+thisNotice+` AND attempts = $4`, n.Attempts, length)
}

// PutOffNotice ends a claimed try that failed.
func (db *DB) PutOffNotice(ctx context.Context, n Notice, failure string, wait time.Duration) error {
	_, err := db.changeNotice(ctx, n, `UPDATE sluice.notice SET failure = $5, due_at = now() + $6::interval`+thisNotice+` AND attempts = $4`, n.Attempts+1, text(failure), wait)
	return err
}

// DropNotice deletes a notice, and reports whether it was still there.
func (db *DB) DropNotice(ctx context.Context, n Notice) (bool, error) {
	return db.changeNotice(ctx, n, `DELETE FROM sluice.notice`+thisNotice)
}

func (db *DB) changeNotice(ctx context.Context, n Notice, sql string, args ...any) (changed bool, err error) {
	var batch pgx.Batch
	queueEach(&batch, sql+` RETURNING true`, append([]any{int32(n.QueueID), n.Destination, n.ID}, args...), []any{&changed}, func() {})
	err = db.send(ctx, &batch)
	return changed && err == nil, err
}
