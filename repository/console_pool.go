package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// ConsoleTimeout is how long an operator waits for one statement.
const ConsoleTimeout = 8 * time.Second

// A ConsolePool is a pool whose statements time out after [ConsoleTimeout]. So a server that does not answer causes an
// error, and the connection is freed.
type ConsolePool struct{ Pool, work *Pool }

type workKey struct{}

// AsWork returns a context under which a [ConsolePool] runs its statements on the Work pool.
func AsWork(ctx context.Context) context.Context { return context.WithValue(ctx, workKey{}, true) }

// PoolFor returns the pool to use under ctx: see [AsWork]. Statements that are run on it directly have no timeout.
func (c ConsolePool) PoolFor(ctx context.Context) *Pool {
	if ctx.Value(workKey{}) != nil {
		return c.work
	}
	return c.Pool
}

// Query runs a query. The timeout lasts until the rows are closed.
func (c ConsolePool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	ctx, cancel := context.WithTimeout(ctx, ConsoleTimeout)
	rows, err := c.PoolFor(ctx).Query(ctx, sql, args...)
	return timedRows{rows, cancel}, err
}

// QueryRow runs a query that gives one row. The timeout lasts until the row is scanned.
func (c ConsolePool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	ctx, cancel := context.WithTimeout(ctx, ConsoleTimeout)
	return timedRow{c.PoolFor(ctx).QueryRow(ctx, sql, args...), cancel}
}

type timedRows struct {
	pgx.Rows
	cancel context.CancelFunc
}

func (r timedRows) Close() {
	r.Rows.Close()
	r.cancel()
}

type timedRow struct {
	pgx.Row
	cancel context.CancelFunc
}

func (r timedRow) Scan(targets ...any) error {
	defer r.cancel()
	return r.Row.Scan(targets...)
}

// Exec runs a statement and discards its rows.
func (c ConsolePool) Exec(ctx context.Context, sql string, args ...any) error {
	rows, _ := c.Query(ctx, sql, args...)
	rows.Close()
	return rows.Err()
}
