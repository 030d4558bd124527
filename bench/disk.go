package main

import (
	"context"
	"errors"
)

// A workload prepares a new database. It returns the database's URL, and the work to measure in it.
type workload func(context.Context) (url string, work func() error, err error)

// benchDisk compares the growth of Sluice's database with that of a table that has only the bodies.
func benchDisk(ctx context.Context, r *rig) error {
	n := r.count(40_000)
	err := measureGrowth(ctx, r, n, map[string]workload{
		"sluice":    inBatches(sluiceOpener(r, channelSpec{queue: batchMode}), n),
		"bare_copy": bareCopyWorkload(r, n),
	})
	if err != nil {
		return err
	}
	r.report.Ratios["disk_vs_bare_copy"] = r.report.Figures["database_bytes/sluice"] / r.report.Figures["database_bytes/bare_copy"]
	return nil
}

// benchPeerBytes gives the peers the work of [benchDisk].
func benchPeerBytes(ctx context.Context, r *rig) error {
	n := r.count(40_000)
	return measureGrowth(ctx, r, n, map[string]workload{
		"river":     inBatches(riverOpener(r, 2000), n),
		"watermill": inBatches(watermillOpener(r, batchSize), n),
	})
}

// inBatches stores n messages and then processes them.
func inBatches(open opener, n int) workload {
	return func(ctx context.Context) (string, func() error, error) {
		s, err := open(ctx)
		return s.url, func() error {
			_, err := s.storeThenDrain(ctx, n)
			return err
		}, err
	}
}

// measureGrowth reports what each workload adds to the database and to the write-ahead log for each of its n
// messages, before any vacuum. Sizes do not depend on the machine's load, so it has one round.
func measureGrowth(ctx context.Context, r *rig, n int, workloads map[string]workload) error {
	for name, prepare := range workloads {
		url, work, err := prepare(ctx)
		if err != nil {
			return err
		}
		conn, err := r.connect(ctx, url)
		if err != nil {
			return err
		}
		var before, after [2]float64
		measure := func(into *[2]float64) error {
			return conn.QueryRow(ctx, `SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0'`).Scan(&into[0], &into[1])
		}
		err = measure(&before)
		if err == nil {
			err = work()
		}
		if err := errors.Join(err, measure(&after), r.cleanUpTo(0)); err != nil {
			return err
		}
		r.report.Figures["database_bytes/"+name] = (after[0] - before[0]) / float64(n)
		r.report.Figures["wal_bytes/"+name] = (after[1] - before[1]) / float64(n)
	}
	return nil
}
