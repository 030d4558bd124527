package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// SourceState returns what the source before a queue has saved, or "" if nothing.
func (db *DB) SourceState(ctx context.Context, queue QueueID) (string, error) {
	var value []byte
	var batch pgx.Batch
	batch.Queue(`SELECT (SELECT value FROM sluice.source_state WHERE queue_id = $1)`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&value) })
	err := db.send(ctx, &batch)
	return string(value), err
}

// SaveSourceState replaces what the source before a queue has saved.
func (db *DB) SaveSourceState(ctx context.Context, queue QueueID, value string) error {
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO sluice.source_state (queue_id, value) VALUES ($1, $2)
		ON CONFLICT (queue_id) DO UPDATE SET value = excluded.value`, int32(queue), []byte(value))
	return db.send(ctx, &batch)
}
