package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// deskTimeout is how long an operator waits for one statement.
const deskTimeout = 8 * time.Second

// A desk is a pool whose statements have a deadline, so that a silent server
// gives an error and frees the connection.
type desk struct{ pool *pgxpool.Pool }

func (d desk) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	ctx, cancel := context.WithTimeout(ctx, deskTimeout)
	rows, err := d.pool.Query(ctx, sql, args...)
	return deskRows{rows, cancel}, err
}

func (d desk) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	ctx, cancel := context.WithTimeout(ctx, deskTimeout)
	return deskRow{d.pool.QueryRow(ctx, sql, args...), cancel}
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
