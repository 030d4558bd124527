package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// deskTimeout is how long an operator waits for one statement.
const deskTimeout = 8 * time.Second

// A desk is a pool whose statements have a deadline, so that a silent server
// gives an error and frees the connection.
type desk struct{ pool, work *pool }

type workKey struct{}

// AsWork returns a context under which the statements of the console use the working connections instead.
func AsWork(ctx context.Context) context.Context { return context.WithValue(ctx, workKey{}, true) }

func (d desk) poolFor(ctx context.Context) *pool {
	if ctx.Value(workKey{}) != nil {
		return d.work
	}
	return d.pool
}

func (d desk) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	ctx, cancel := context.WithTimeout(ctx, deskTimeout)
	rows, err := d.poolFor(ctx).Query(ctx, sql, args...)
	return deskRows{rows, cancel}, err
}

func (d desk) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	ctx, cancel := context.WithTimeout(ctx, deskTimeout)
	return deskRow{d.poolFor(ctx).QueryRow(ctx, sql, args...), cancel}
}

type deskRows struct {
	pgx.Rows
	cancel context.CancelFunc
}

func (r deskRows) Close() {
	r.Rows.Close()
	r.cancel()
}

type deskRow struct {
	pgx.Row
	cancel context.CancelFunc
}

func (r deskRow) Scan(targets ...any) error {
	defer r.cancel()
	return r.Row.Scan(targets...)
}

func (d desk) exec(ctx context.Context, sql string, args ...any) error {
	rows, _ := d.Query(ctx, sql, args...)
	rows.Close()
	return rows.Err()
}
