package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// DistinctValues returns the distinct values of an indexed text column in order, without the empty string. It costs
// one index look-up for each value. table and name become part of the SQL, so they must be constants.
func (db *DB) DistinctValues(ctx context.Context, table, name string) ([]string, error) {
	rows, _ := db.Console.Query(ctx, `
		WITH RECURSIVE found (value) AS (
			SELECT '' UNION ALL
			SELECT (SELECT `+name+` FROM `+table+` WHERE `+name+` > f.value ORDER BY 1 LIMIT 1) FROM found f WHERE f.value IS NOT NULL)
		SELECT value FROM found WHERE value <> ''`)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// SweepLog deletes up to [DeleteStep] rows whose column at is before the cutoff, and reports whether more may be left.
// table becomes part of the SQL, so it must be a constant.
func (db *DB) SweepLog(ctx context.Context, table string, cutoff time.Time) (more bool, err error) {
	tag, err := db.Work.Exec(ctx, `
		DELETE FROM `+table+` WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM `+table+` WHERE at < $1 ORDER BY at LIMIT $2 FOR UPDATE SKIP LOCKED))`, cutoff, DeleteStep)
	return tag.RowsAffected() == DeleteStep, err
}

// DeleteStep is the most rows that one step of maintenance deletes from a table.
const DeleteStep = 1000
