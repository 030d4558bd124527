package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Place is a position in a log that is ordered by time.
type Place struct {
	At time.Time
	ID int64
}

// distinct returns the values of an indexed column but the empty one, in order, at the cost of one look-up for each.
func (db *DB) distinct(ctx context.Context, table, name string) ([]string, error) {
	rows, _ := db.desk.Query(ctx, `
		WITH RECURSIVE found (value) AS (
			SELECT '' UNION ALL
			SELECT (SELECT `+name+` FROM `+table+` WHERE `+name+` > f.value ORDER BY 1 LIMIT 1) FROM found f WHERE f.value IS NOT NULL)
		SELECT value FROM found WHERE value <> ''`)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (db *DB) sweepLog(ctx context.Context, table string, cutoff time.Time) (more bool, err error) {
	tag, err := db.work.Exec(ctx, `
		DELETE FROM `+table+` WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM `+table+` WHERE at < $1 ORDER BY at LIMIT $2 FOR UPDATE SKIP LOCKED))`, cutoff, purgeStep)
	return tag.RowsAffected() == purgeStep, err
}
