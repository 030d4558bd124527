package devicestate

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

// SourceState returns the state that a queue's source has saved, or "" if there is none.
func SourceState(ctx context.Context, db *repository.DB, queue record.QueueID) (string, error) {
	var value []byte
	var batch pgx.Batch
	batch.Queue(`SELECT (SELECT value FROM sluice.source_state WHERE queue_id = $1)`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&value) })
	err := db.Send(ctx, &batch)
	return string(value), err
}

// SaveSourceState replaces the saved state of a queue's source.
func SaveSourceState(ctx context.Context, db *repository.DB, queue record.QueueID, value string) error {
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO sluice.source_state (queue_id, value) VALUES ($1, $2)
		ON CONFLICT (queue_id) DO UPDATE SET value = excluded.value`, int32(queue), []byte(value))
	return db.Send(ctx, &batch)
}
