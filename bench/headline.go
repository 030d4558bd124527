package main

import (
	"context"
	"slices"
)

func (r *rig) batch(ctx context.Context) error {
	return r.batches(ctx, "batch", r.count(100_000))
}

func (r *rig) regular(ctx context.Context) error { return r.inOrder(ctx, "regular", r.count(4000)) }

// short has the backlogs that favour watermill-sql, which slows down as its table grows.
func (r *rig) short(ctx context.Context) error {
	if err := r.batches(ctx, "short_batch", r.count(20_000)); err != nil {
		return err
	}
	return r.inOrder(ctx, "short_regular", r.count(1000))
}

func (r *rig) batches(ctx context.Context, name string, n int) error {
	rates, err := r.turns(ctx, name, r.report.Rates,
		fresh("watermill", r.watermill(batchSize), subject.storeThenDrain, n),
		fresh("sluice", r.sluice(plan{queue: batchMode}), subject.storeThenDrain, n),
		fresh("river", r.river(2000), subject.storeThenDrain, n),
		r.bareCopy(n))
	r.report.compare(name+"_vs_best_peer", rates["sluice"], rates["river"], rates["watermill"])
	return err
}

func (r *rig) inOrder(ctx context.Context, name string, n int) error {
	rates, err := r.turns(ctx, name, r.report.Rates,
		r.bareCommits(n),
		fresh("sluice", r.sluice(plan{queue: regularMode}), subject.drain, n),
		fresh("river", r.river(1), subject.drain, n),
		fresh("watermill", r.watermill(1), subject.drain, n))
	r.report.compare(name+"_vs_best_peer", rates["sluice"], rates["river"], rates["watermill"])
	r.report.compare(name+"_vs_commit", rates["sluice"], rates["bare_commits"])
	return err
}

func (r *rig) lanes(ctx context.Context) error {
	rates, err := r.turns(ctx, "lanes", r.report.Rates,
		fresh("sluice", r.sluice(plan{queue: lanesMode, keys: laneKeys}), subject.drain, r.count(40_000)),
		r.bareCommits(r.count(4000)))
	r.report.compare("lanes_vs_commit", rates["sluice"], rates["bare_commits"])
	return err
}

// snapshot keeps two engines running for each mode, one beside a snapshot that
// is older than all of its work, so dead rows pile up from round to round.
func (r *rig) snapshot(ctx context.Context) error {
	var ratios []float64
	for _, mode := range []struct {
		name, queue string
		n           int
	}{{"regular", regularMode, 2500}, {"batch", batchMode, 30_000}, {"synchronous", synchronousMode, 1000}} {
		var turns []turn
		for _, name := range []string{"free", "held"} {
			s, err := r.sluice(plan{queue: mode.queue})(ctx)
			if err == nil && name == "held" {
				err = r.holdSnapshot(ctx, s.url)
			}
			flow := func(ctx context.Context) (float64, error) { return s.flow(ctx, r.count(mode.n)) }
			if err == nil {
				_, err = flow(ctx)
			}
			if err != nil {
				return err
			}
			turns = append(turns, turn{name, flow})
		}
		rates, err := r.turns(ctx, "snapshot_"+mode.name, r.report.Rates, turns...)
		if err == nil {
			err = r.tidy(0)
		}
		if err != nil {
			return err
		}
		ratios = append(ratios, ratio(rates["held"], rates["free"]))
	}
	r.report.Ratios["held_snapshot_vs_free"] = slices.Min(ratios)
	return nil
}

func (r *rig) holdSnapshot(ctx context.Context, url string) error {
	conn, err := r.connect(ctx, url)
	if err == nil {
		_, err = conn.Exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM sluice.pending`)
	}
	return err
}

func (r *rig) latency(ctx context.Context) error {
	n := r.count(100)
	waits, err := r.turns(ctx, "latency_ms", r.report.Figures,
		fresh("sluice", r.sluice(plan{queue: regularMode}), subject.wait, n),
		fresh("river", r.river(2000), subject.wait, n))
	r.report.compare("river_latency_vs_ours", waits["river"], waits["sluice"])
	return err
}
