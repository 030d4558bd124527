package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Ping checks that the database answers.
func (p *Pool) Ping(ctx context.Context) error {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.Ping(ctx)
}

// RoundTrip measures how long the database takes to answer an empty statement.
func (p *Pool) RoundTrip(ctx context.Context) (time.Duration, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Release()
	began := time.Now()
	err = conn.Ping(ctx)
	return time.Since(began), err
}

// Exec runs a statement that returns no rows.
func (p *Pool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	defer conn.Release()
	return conn.Exec(ctx, sql, args...)
}

// Query runs a query. Closing its rows releases the connection.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return pgx.FailedBatchResults(new(pgx.Batch), err).Query()
	}
	rows, err := conn.Query(ctx, sql, args...)
	if err != nil {
		conn.Release()
	}
	return pooledRows{rows, conn}, err
}

type pooledRows struct {
	pgx.Rows
	conn *PooledConn
}

func (r pooledRows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.Close()
	}
	return more
}

func (r pooledRows) Close() {
	r.Rows.Close()
	r.conn.Release()
}

// QueryRow runs a query for one row. Scanning the row releases the connection.
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return pgx.FailedBatchResults(new(pgx.Batch), err).QueryRow()
	}
	return pooledRow{conn.QueryRow(ctx, sql, args...), conn}
}

type pooledRow struct {
	pgx.Row
	conn *PooledConn
}

func (r pooledRow) Scan(targets ...any) error {
	defer r.conn.Release()
	return r.Row.Scan(targets...)
}

// Begin starts a transaction. Its commit or rollback releases the connection.
func (p *Pool) Begin(ctx context.Context) (pgx.Tx, error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	tx, err := conn.Begin(ctx)
	if err != nil {
		conn.Release()
		return nil, err
	}
	return pooledTx{tx, conn}, nil
}

type pooledTx struct {
	pgx.Tx
	conn *PooledConn
}

func (t pooledTx) Commit(ctx context.Context) error {
	defer t.conn.Release()
	return t.Tx.Commit(ctx)
}

func (t pooledTx) Rollback(ctx context.Context) error {
	defer t.conn.Release()
	return t.Tx.Rollback(ctx)
}
