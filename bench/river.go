package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// riverJob has the body as a string, so that River's index of arguments has one entry for it.
type riverJob struct {
	Body string `json:"body"`
}

func (riverJob) Kind() string { return "bench" }

type riverQueue struct {
	*rig
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
}

// openPeerPool opens a peer's connections to a new database, as many as Sluice uses.
func openPeerPool(ctx context.Context, r *rig) (pool *pgxpool.Pool, url string, err error) {
	url, err = r.database(ctx)
	if err != nil {
		return nil, "", err
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, "", err
	}
	config.MaxConns = 16
	pool, err = pgxpool.NewWithConfig(ctx, config)
	if err == nil {
		r.onCleanup(func() error { pool.Close(); return nil })
	}
	return pool, url, err
}

// riverOpener opens River. It keeps the order only with one worker.
func riverOpener(r *rig, workers int) opener {
	return func(ctx context.Context) (subject, error) {
		pool, url, err := openPeerPool(ctx, r)
		if err != nil {
			return subject{}, err
		}
		driver := riverpgxv5.New(pool)
		quiet := slog.New(slog.DiscardHandler)
		migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
		if err != nil {
			return subject{}, err
		}
		if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
			return subject{}, err
		}
		c := newChecker(0)
		registry := river.NewWorkers()
		if workers == 1 {
			c = newChecker(1)
		}
		river.AddWorker(registry, river.WorkFunc(func(_ context.Context, job *river.Job[riverJob]) error {
			c.deliver(messageNumber(job.Args.Body))
			return nil
		}))
		client, err := river.NewClient(driver, &river.Config{
			FetchCooldown: time.Millisecond, FetchPollInterval: 20 * time.Millisecond, Logger: quiet, Workers: registry,
			Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
		})
		queue := &riverQueue{rig: r, pool: pool, client: client}
		return subject{system: queue, checker: c, url: url}, err
	}
}

func (q *riverQueue) put(ctx context.Context, from, to int) (err error) {
	if to-from == 1 {
		_, err = q.client.Insert(ctx, riverJob{string(q.corpus.body(from))}, nil)
		return err
	}
	jobs := make([]river.InsertManyParams, 0, to-from)
	for n := from; n < to; n++ {
		jobs = append(jobs, river.InsertManyParams{Args: riverJob{string(q.corpus.body(n))}})
	}
	_, err = q.client.InsertManyFast(ctx, jobs)
	return err
}

func (q *riverQueue) start(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	q.onCleanup(func() error { return q.client.Stop(ctx) })
	return q.client.Start(ctx)
}

func (q *riverQueue) finished(ctx context.Context, n int) (done bool, err error) {
	err = q.pool.QueryRow(ctx, `SELECT count(*) = $1 FROM river_job WHERE state = 'completed'`, n).Scan(&done)
	return done, err
}
