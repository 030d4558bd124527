package repository

import (
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

const codeNotUnique = "23505"

// oneRow reads a query's only row into a struct's fields, in order.
// No row is [ErrNotFound], and a clash with a unique index is [ErrNameTaken].
func oneRow[T any](rows pgx.Rows, _ error) (T, error) {
	value, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[T])
	if hasCode(err, codeNotUnique) {
		return value, ErrNameTaken
	}
	return value, found(err)
}

func found(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// queueEach adds a query to a batch, which scans each row into targets and then calls visit.
func queueEach(batch *pgx.Batch, sql string, args, targets []any, visit func()) {
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			visit()
			return nil
		})
		return err
	})
}

func nullTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

func zeroTime(t *time.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return *t
}
