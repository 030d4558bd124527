package main

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// bareWrites writes n rows to a table with one column and no index, with step rows in each commit.
func bareWrites(r *rig, column string, n, step int, write func(ctx context.Context, conn *pgx.Conn, from, to int) error) workload {
	return func(ctx context.Context) (string, func() error, error) {
		url, err := r.database(ctx)
		if err != nil {
			return "", nil, err
		}
		conn, err := r.connect(ctx, url)
		if err != nil {
			return "", nil, err
		}
		if _, err := conn.Exec(ctx, `CREATE TABLE bare (value `+column+`)`); err != nil {
			return "", nil, err
		}
		// The driver does not have to watch a context that cannot be cancelled.
		ctx = context.WithoutCancel(ctx)
		return url, func() (err error) {
			for from := 0; from < n && err == nil; from += step {
				err = write(ctx, conn, from, min(from+step, n))
			}
			return err
		}, nil
	}
}

// rateOf measures the rate of a workload that has n messages.
func rateOf(name string, n int, prepare workload) measurement {
	return measurement{name, func(ctx context.Context) (float64, error) {
		_, work, err := prepare(ctx)
		if err != nil {
			return 0, err
		}
		return rate(n, work)
	}}
}

func bareCopy(r *rig, n int) measurement { return rateOf("bare_copy", n, bareCopyWorkload(r, n)) }

func bareCopyWorkload(r *rig, n int) workload {
	return bareWrites(r, "bytea", n, batchSize, func(ctx context.Context, conn *pgx.Conn, from, to int) error {
		rows := pgx.CopyFromSlice(to-from, func(i int) ([]any, error) { return []any{r.corpus.body(from + i)}, nil })
		_, err := conn.CopyFrom(ctx, pgx.Identifier{"bare"}, []string{"value"}, rows)
		return err
	})
}

func bareCommits(r *rig, n int) measurement {
	return rateOf("bare_commits", n, bareWrites(r, "bigint", n, 1, func(ctx context.Context, conn *pgx.Conn, from, _ int) error {
		_, err := conn.Exec(ctx, `INSERT INTO bare VALUES ($1)`, from)
		return err
	}))
}
