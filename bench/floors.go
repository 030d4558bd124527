package main

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// bare is a turn that writes n rows to a table of one column and no index, a step of rows to a commit.
func (r *rig) bare(name, column string, n, step int, write func(ctx context.Context, conn *pgx.Conn, from, to int) error) turn {
	return turn{name, func(ctx context.Context) (float64, error) {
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
		// A context that cannot end spares the driver from watching it.
		ctx = context.WithoutCancel(ctx)
		return rate(n, func() (err error) {
			for from := 0; from < n && err == nil; from += step {
				err = write(ctx, conn, from, min(from+step, n))
			}
			return err
		})
	}}
}

func (r *rig) bareCopy(n int) turn {
	return r.bare("bare_copy", "bytea", n, batchSize, func(ctx context.Context, conn *pgx.Conn, from, to int) error {
		rows := pgx.CopyFromSlice(to-from, func(i int) ([]any, error) { return []any{r.corpus.body(from + i)}, nil })
		_, err := conn.CopyFrom(ctx, pgx.Identifier{"bare"}, []string{"value"}, rows)
		return err
	})
}

func (r *rig) bareCommits(n int) turn {
	return r.bare("bare_commits", "bigint", n, 1, func(ctx context.Context, conn *pgx.Conn, from, _ int) error {
		_, err := conn.Exec(ctx, `INSERT INTO bare VALUES ($1)`, from)
		return err
	})
}
