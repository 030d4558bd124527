package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// pollSources are the settings of each form of postgres-poll. Those that are left out have their defaults.
func pollSources() map[string]string {
	return map[string]string{
		"cursor": `cursor: id, query: "SELECT id, payload FROM events WHERE id > $1 ORDER BY id LIMIT 500"`,
		"outbox": `id: id, query: "SELECT id, payload FROM events ORDER BY id LIMIT 500", after_store: "DELETE FROM events WHERE id = ANY($1)"`,
	}
}

// benchPoll drains a table with postgres-poll, and compares with the intake of batches of the same bodies.
func benchPoll(ctx context.Context, r *rig) error {
	n := r.count(200_000)
	all := []measurement{
		onNewSubject("batch_intake", sluiceOpener(r, channelSpec{queue: batchMode}), subject.intake, n),
		pollMeasurement(r, "cursor", n),
		pollMeasurement(r, "outbox", n),
	}
	rates, err := r.runRounds(ctx, "poll", r.report.Rates, all...)
	if err != nil {
		return err
	}
	for name := range pollSources() {
		r.report.compare("poll_"+name+"_vs_batch_intake", rates[name], rates["batch_intake"])
	}
	return nil
}

// pollMeasurement times a source from its start until all rows are stored. As in the intake of batches, the queue is paused.
func pollMeasurement(r *rig, name string, n int) measurement {
	return measurement{name, func(ctx context.Context) (float64, error) {
		shop, err := fillEvents(ctx, r, n)
		if err != nil {
			return 0, err
		}
		source := fmt.Sprintf("type: postgres-poll, url: %q, %s", shop, pollSources()[name])
		started, err := sluiceOpener(r, channelSpec{source: source, queue: batchMode, devices: "\n"})(ctx)
		if err != nil {
			return 0, err
		}
		s := started.system.(*sluice)
		if err := s.queues[0].Pause(ctx, "bench", ""); err != nil {
			return 0, err
		}
		return rate(n, func() error { return s.start(ctx) }, func() error { return s.awaitQueued(ctx, n) })
	}}
}

// fillEvents returns the URL of a new database whose table events has n rows.
func fillEvents(ctx context.Context, r *rig, n int) (url string, err error) {
	url, err = r.database(ctx)
	if err != nil {
		return "", err
	}
	conn, err := r.connect(ctx, url)
	if err != nil {
		return "", err
	}
	if _, err := conn.Exec(ctx, "CREATE TABLE events (id bigserial PRIMARY KEY, payload json)"); err != nil {
		return "", err
	}
	rows := pgx.CopyFromSlice(n, func(i int) ([]any, error) { return []any{r.corpus.body(i)}, nil })
	_, copyErr := conn.CopyFrom(ctx, pgx.Identifier{"events"}, []string{"payload"}, rows)
	_, vacuumErr := conn.Exec(ctx, "VACUUM ANALYZE events")
	_, checkpointErr := conn.Exec(ctx, "CHECKPOINT")
	return url, errors.Join(copyErr, vacuumErr, checkpointErr)
}

func (s *sluice) awaitQueued(ctx context.Context, n int) error {
	return waitUntil(ctx, func() (bool, error) {
		status, err := s.queues[0].Status(ctx)
		if err != nil {
			return false, err
		}
		if status.Counts.Queued > int64(n) || status.Counts.Errored > 0 {
			return false, fmt.Errorf("%d rows were stored as %+v", n, status.Counts)
		}
		return status.Counts.Queued == int64(n), nil
	})
}
