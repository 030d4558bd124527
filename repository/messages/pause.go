package messages

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// Pause stops a queue's processing, and returns its new revision. A queue
// that is paused already keeps its first pause, and the revision is then 0.
func Pause(ctx context.Context, db *repository.DB, queue record.QueueID, by, reason string) (revision int64, err error) {
	return scanRevision(db.Console.QueryRow(ctx, `
		UPDATE sluice.queue SET paused_at = now(), paused_by = $2, pause_reason = $3,`+fragment.NewRevisionIfSQL(`paused_at IS NULL`),
		int32(queue), record.ValidText(by), record.ValidText(reason)))
}

// Resume ends a queue's pause, and returns its new revision, or 0 if it was not paused.
func Resume(ctx context.Context, db *repository.DB, queue record.QueueID) (revision int64, err error) {
	return scanRevision(db.Console.QueryRow(ctx, `
		UPDATE sluice.queue SET paused_at = NULL, paused_by = '', pause_reason = '',`+fragment.NewRevisionIfSQL(`paused_at IS NOT NULL`),
		int32(queue)))
}

// scanRevision returns the revision from an update of a queue, or 0 if nothing was updated.
func scanRevision(row pgx.Row) (revision int64, err error) {
	err = row.Scan(&revision, nil)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, nil
	}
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
// A key that is paused already keeps its first pause, and the revision is then 0.
func PauseKey(ctx context.Context, db *repository.DB, queue record.QueueID, key, by, reason string) (revision int64, err error) {
	return changeKey(ctx, db, `
		INSERT INTO sluice.paused_key (queue_id, key, paused_by, reason) VALUES ($1, ($2::text[])[1], $3, $4) ON CONFLICT DO NOTHING`,
		int32(queue), []string{record.IndexText(key)}, record.ValidText(by), record.ValidText(reason))
}

// ResumeKey ends one key's pause, and returns the queue's new revision, or 0 if the key was not paused.
func ResumeKey(ctx context.Context, db *repository.DB, queue record.QueueID, key string) (revision int64, err error) {
	return changeKey(ctx, db, `DELETE FROM sluice.paused_key WHERE queue_id = $1 AND key = ($2::text[])[1]`,
		int32(queue), []string{record.IndexText(key)})
}

// changeKey runs the statement change, whose $1 is the queue and whose $2 is an array with the key.
func changeKey(ctx context.Context, db *repository.DB, change string, args ...any) (revision int64, err error) {
	return scanRevision(db.Console.QueryRow(ctx, `
		WITH changed AS (`+change+` RETURNING key), revised AS (`+fragment.RereadSQL+`)
		SELECT * FROM revised WHERE EXISTS (SELECT FROM changed)`, args...))
}
