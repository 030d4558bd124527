package repository

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
)

// confirmDuplicates takes the result of a store, and returns it once any
// synchronous standby has the earlier copies that the store found.
//
// PostgreSQL keeps a commit whose wait for the standby was cancelled. A second
// try finds its messages and writes nothing, and so waits for no standby. A
// commit that does write, here an empty tally, waits for all commits before it.
func (db *DB) confirmDuplicates(ctx context.Context, in *Intake, result error) error {
	found := errors.Is(result, ErrStale) || result == nil && slices.Contains(in.Stored.Fresh, false)
	if !found {
		return result
	}
	var batch pgx.Batch
	batch.Queue(`INSERT INTO sluice.tally (queue_id) SELECT $1 WHERE current_setting('synchronous_standby_names') <> ''`, int32(in.Queue))
	if err := db.send(ctx, &batch); err != nil {
		return err
	}
	return result
}
