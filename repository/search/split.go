package search

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

func splits(ctx context.Context, db *repository.DB, picked string, args ...any) ([]record.SplitProgress, error) {
	rows, _ := db.Console.Query(ctx, fragment.SplitProgressSQL(picked)+` ORDER BY s.created_at DESC`, args...)
	return pgx.CollectRows(rows, fragment.ScanSplitProgress)
}

// SplitsOf returns the newest splits of a message, and the split of which it is a part.
func SplitsOf(ctx context.Context, db *repository.DB, queue record.QueueID, id int64, limit int) ([]record.SplitProgress, error) {
	return splits(ctx, db, `
		(SELECT * FROM sluice.split WHERE message_id = $2 AND message_id <> 0 ORDER BY created_at DESC LIMIT $3)
		UNION ALL
		SELECT s.* FROM (SELECT $1::int AS queue_id, $2::bigint AS id) m, LATERAL `+fragment.PartRangeSQL+` r, sluice.split s
		WHERE s.id = r.split_id`, int32(queue), id, limit)
}

// SplitsOfTrace returns a trace's first splits.
func SplitsOfTrace(ctx context.Context, db *repository.DB, trace [16]byte, limit int) ([]record.SplitProgress, error) {
	return splits(ctx, db, `SELECT * FROM sluice.split WHERE trace_id = $1 ORDER BY created_at LIMIT $2`, trace, limit)
}

// Files returns the newest splits into a queue that have a file's name.
func Files(ctx context.Context, db *repository.DB, queue record.QueueID, limit int) ([]record.SplitProgress, error) {
	return splits(ctx, db, `SELECT * FROM sluice.split WHERE queue_id = $1 AND file_name <> '' ORDER BY created_at DESC LIMIT $2`,
		int32(queue), limit)
}

// Split returns the split with an id, or none.
func Split(ctx context.Context, db *repository.DB, id [16]byte) ([]record.SplitProgress, error) {
	return splits(ctx, db, `SELECT * FROM sluice.split WHERE id = $1`, id)
}

// narrowToSplit limits a query to the ids from a split's first part to its last.
func (q *idQuery) narrowToSplit(ctx context.Context, db pg.Querier, split string) error {
	var first, last int64
	const sql = `SELECT coalesce(min(first_id), 1), coalesce(max(last_id), 0) FROM sluice.part_range WHERE split_id = $1::text::uuid`
	rows, _ := db.Query(ctx, sql, split)
	_, err := pgx.ForEachRow(rows, []any{&first, &last}, func() error { return nil })
	q.above = max(q.above, first-1)
	if q.below == 0 || q.below > last {
		q.below = last + 1
	}
	return err
}
