package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// Pause stops a queue's processing, and returns its new revision. A queue
// that is paused already keeps its first pause.
func Pause(ctx context.Context, db *repository.DB, queue record.QueueID, by, reason string) (revision int64, err error) {
	err = db.Console.QueryRow(ctx, `
		UPDATE sluice.queue SET paused_at = coalesce(paused_at, now()),
			paused_by = CASE WHEN paused_at IS NULL THEN $2 ELSE paused_by END,
			pause_reason = CASE WHEN paused_at IS NULL THEN $3 ELSE pause_reason END,`+fragment.NewRevisionSQL,
		int32(queue), record.ValidText(by), record.ValidText(reason)).Scan(&revision, nil)
	return revision, err
}

// Resume ends a queue's pause, and returns its new revision.
func Resume(ctx context.Context, db *repository.DB, queue record.QueueID) (revision int64, err error) {
	err = db.Console.QueryRow(ctx, `UPDATE sluice.queue SET paused_at = NULL, paused_by = '', pause_reason = '',`+fragment.NewRevisionSQL,
		int32(queue)).Scan(&revision, nil)
	return revision, err
}

// IsPaused reports whether a queue is paused, or its channel stopped.
func IsPaused(ctx context.Context, db *repository.DB, queue record.QueueID) (paused bool, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT paused_at IS NOT NULL OR `+fragment.StoppedChannelSQL+` FROM sluice.queue q WHERE id = $1`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&paused) })
	err = db.Send(ctx, &batch)
	return paused, err
}

// PauseKey stops one key's processing, and returns the queue's new revision.
// A key that is paused already keeps its first pause.
func PauseKey(ctx context.Context, db *repository.DB, queue record.QueueID, key, by, reason string) (revision int64, err error) {
	err = db.Console.QueryRow(ctx, `
		WITH paused AS (
			INSERT INTO sluice.paused_key (queue_id, key, paused_by, reason) VALUES ($1, ($2::text[])[1], $3, $4) ON CONFLICT DO NOTHING)
		`+fragment.RereadSQL, int32(queue), []string{record.IndexText(key)}, record.ValidText(by), record.ValidText(reason)).Scan(&revision, nil)
	return revision, err
}

// ResumeKey ends one key's pause, and returns the queue's new revision.
func ResumeKey(ctx context.Context, db *repository.DB, queue record.QueueID, key string) (revision int64, err error) {
	err = db.Console.QueryRow(ctx, `
		WITH resumed AS (DELETE FROM sluice.paused_key WHERE queue_id = $1 AND key = ($2::text[])[1])
		`+fragment.RereadSQL, int32(queue), []string{record.IndexText(key)}).Scan(&revision, nil)
	return revision, err
}
