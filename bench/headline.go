package main

import (
	"context"
	"slices"
)

func benchBatch(ctx context.Context, r *rig) error {
	return compareBatches(ctx, r, "batch", r.count(100_000))
}

func benchRegular(ctx context.Context, r *rig) error {
	return compareInOrder(ctx, r, "regular", r.count(4000))
}

// benchShortBatch uses a short backlog, which favours watermill-sql: it slows down as its table grows.
func benchShortBatch(ctx context.Context, r *rig) error {
	return compareBatches(ctx, r, "short_batch", r.count(20_000))
}

func benchShortRegular(ctx context.Context, r *rig) error {
	return compareInOrder(ctx, r, "short_regular", r.count(1000))
}

func compareBatches(ctx context.Context, r *rig, name string, n int) error {
	rates, err := r.runRounds(ctx, name, r.report.Rates,
		onNewSubject("watermill", watermillOpener(r, batchSize), subject.storeThenDrain, n),
		onNewSubject("sluice", sluiceOpener(r, channelSpec{queue: batchMode}), subject.storeThenDrain, n),
		onNewSubject("river", riverOpener(r, 2000), subject.storeThenDrain, n),
		bareCopy(r, n))
	r.report.compare(name+"_vs_best_peer", rates["sluice"], rates["river"], rates["watermill"])
	return err
}

func compareInOrder(ctx context.Context, r *rig, name string, n int) error {
	rates, err := r.runRounds(ctx, name, r.report.Rates,
		bareCommits(r, n),
		onNewSubject("sluice", sluiceOpener(r, channelSpec{queue: regularMode}), subject.drain, n),
		onNewSubject("river", riverOpener(r, 1), subject.drain, n),
		onNewSubject("watermill", watermillOpener(r, 1), subject.drain, n))
	r.report.compare(name+"_vs_best_peer", rates["sluice"], rates["river"], rates["watermill"])
	r.report.compare(name+"_vs_commit", rates["sluice"], rates["bare_commits"])
	return err
}

func benchLanes(ctx context.Context, r *rig) error {
	rates, err := r.runRounds(ctx, "lanes", r.report.Rates,
		onNewSubject("sluice", sluiceOpener(r, channelSpec{queue: lanesMode, keys: laneKeys}), subject.drain, r.count(40_000)),
		bareCommits(r, r.count(4000)))
	r.report.compare("lanes_vs_commit", rates["sluice"], rates["bare_commits"])
	return err
}

// benchSnapshot keeps two engines running for each mode. The database of one has an open snapshot that is
// older than all of its work, so dead rows build up from round to round.
func benchSnapshot(ctx context.Context, r *rig) error {
	var ratios []float64
	for _, mode := range []struct {
		name, queue string
		n           int
	}{{"regular", regularMode, 2500}, {"batch", batchMode, 30_000}, {"synchronous", synchronousMode, 1000}} {
		var measurements []measurement
		for _, name := range []string{"free", "held"} {
			s, err := sluiceOpener(r, channelSpec{queue: mode.queue})(ctx)
			if err == nil && name == "held" {
				err = openOldSnapshot(ctx, r, s.url)
			}
			flow := func(ctx context.Context) (float64, error) { return s.flow(ctx, r.count(mode.n)) }
			if err == nil {
				_, err = flow(ctx)
			}
			if err != nil {
				return err
			}
			measurements = append(measurements, measurement{name, flow})
		}
		rates, err := r.runRounds(ctx, "snapshot_"+mode.name, r.report.Rates, measurements...)
		if err == nil {
			err = r.cleanUpTo(0)
		}
		if err != nil {
			return err
		}
		ratios = append(ratios, ratio(rates["held"], rates["free"]))
	}
	r.report.Ratios["held_snapshot_vs_free"] = slices.Min(ratios)
	return nil
}

func openOldSnapshot(ctx context.Context, r *rig, url string) error {
	conn, err := r.connect(ctx, url)
	if err == nil {
		_, err = conn.Exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM sluice.pending`)
	}
	return err
}

func benchLatency(ctx context.Context, r *rig) error {
	n := r.count(100)
	waits, err := r.runRounds(ctx, "latency_ms", r.report.Figures,
		onNewSubject("sluice", sluiceOpener(r, channelSpec{queue: regularMode}), subject.latency, n),
		onNewSubject("river", riverOpener(r, 2000), subject.latency, n))
	r.report.compare("river_latency_vs_ours", waits["river"], waits["sluice"])
	return err
}
