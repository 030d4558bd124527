package main

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// bareWrites writes n rows to a table with one column and no index, with step rows in each commit.
func bareWrites(r *rig, name, column string, n, step int, write func(ctx context.Context, conn *pgx.Conn, from, to int) error) measurement {
	return measurement{name, func(ctx context.Context) (float64, error) {
		url, err := r.database(ctx)
		if err != nil {
			return 0, err
		}
		conn, err := r.connect(ctx, url)
		if err != nil {
			return 0, err
		}
		if _, err := conn.Exec(ctx, `CREATE TABLE bare (value `+column+`)`); err != nil {
			return 0, err
		}
		// The driver does not have to watch a context that cannot be cancelled.
		ctx = context.WithoutCancel(ctx)
		return rate(n, func() (err error) {
			for from := 0; from < n && err == nil; from += step {
				err = write(ctx, conn, from, min(from+step, n))
			}
			return err
		})
	}}
}

func bareCopy(r *rig, n int) measurement {
	return bareWrites(r, "bare_copy", "bytea", n, batchSize, func(ctx context.Context, conn *pgx.Conn, from, to int) error {
		rows := pgx.CopyFromSlice(to-from, func(i int) ([]any, error) { return []any{r.corpus.body(from + i)}, nil })
		_, err := conn.CopyFrom(ctx, pgx.Identifier{"bare"}, []string{"value"}, rows)
		return err
	})
}

func bareCommits(r *rig, n int) measurement {
	return bareWrites(r, "bare_commits", "bigint", n, 1, func(ctx context.Context, conn *pgx.Conn, from, _ int) error {
		_, err := conn.Exec(ctx, `INSERT INTO bare VALUES ($1)`, from)
		return err
	})
}
