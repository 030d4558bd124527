package devicestate

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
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

// SetSourceState replaces the state of a queue's source if it is old, and reports whether the state is now value.
// A repeated call therefore succeeds too. If the lease has an epoch, it fails with [repository.ErrNotOwner] once the
// lease has ended.
func SetSourceState(ctx context.Context, db *repository.DB, lease repository.Lease, old, value string) (isSet bool, err error) {
	var batch pgx.Batch
	if lease.Epoch != 0 {
		batch.Queue(`SELECT `+fragment.FenceSQL, int32(lease.Queue), lease.Epoch)
	}
	batch.Queue(`INSERT INTO sluice.source_state (queue_id, value) VALUES ($1, '') ON CONFLICT DO NOTHING`, int32(lease.Queue))
	batch.Queue(`UPDATE sluice.source_state SET value = $3 WHERE queue_id = $1 AND value IN ($2, $3)`,
		int32(lease.Queue), []byte(old), []byte(value),
	).Exec(func(tag pgconn.CommandTag) error {
		isSet = tag.RowsAffected() == 1
		return nil
	})
	err = db.Send(ctx, &batch)
	return isSet, repository.TranslateError(err)
}
