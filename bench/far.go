package main

import (
	"context"
	"time"
)

// farRoundTrip is the distance of the database in the case far.
const farRoundTrip = 20 * time.Millisecond

// benchFar drains a backlog in lanes while the database is far away. A lane must commit one message before it
// starts the next, so the limit is one message for each lane in each round trip.
func benchFar(ctx context.Context, r *rig) error {
	var roundTrips, limits []float64
	drain := func(ctx context.Context) (float64, error) {
		proxy, s, err := storeBehindProxy(ctx, r, r.count(8000))
		if err != nil {
			return 0, err
		}
		conn, err := r.connect(ctx, proxy.url)
		if err != nil {
			return 0, err
		}
		proxy.setRoundTrip(farRoundTrip)
		defer proxy.setRoundTrip(0)
		roundTrip, err := medianSeconds(9, func() error { return conn.Ping(ctx) })
		if err != nil {
			return 0, err
		}
		roundTrips = append(roundTrips, roundTrip*1000)
		limits = append(limits, lanes/roundTrip)
		return s.timed(ctx, len(s.seen), func() error { return s.start(ctx) })
	}
	rates, err := r.runRounds(ctx, "far", r.report.Rates, measurement{"sluice", drain})
	r.report.compare("far_lanes_vs_limit", rates["sluice"], limits)
	r.report.Rates["far/limit"] = median(limits)
	r.report.Figures["far/round_trip_ms"] = median(roundTrips)
	return err
}

// storeBehindProxy starts Sluice on a new database behind a proxy that has no delay yet, and stores n messages.
func storeBehindProxy(ctx context.Context, r *rig, n int) (*delayProxy, subject, error) {
	url, err := r.database(ctx)
	if err != nil {
		return nil, subject{}, err
	}
	proxy, err := newDelayProxy(r, url)
	if err != nil {
		return nil, subject{}, err
	}
	s, err := startSluice(ctx, r, proxy.url, channelSpec{queue: lanesMode, keys: laneKeys})
	if err != nil {
		return nil, subject{}, err
	}
	return proxy, s, s.store(ctx, n, batchSize)
}

// medianSeconds calls do n times, and returns the median duration.
func medianSeconds(n int, do func() error) (float64, error) {
	var durations []float64
	for range n {
		began := time.Now()
		if err := do(); err != nil {
			return 0, err
		}
		durations = append(durations, time.Since(began).Seconds())
	}
	return median(durations), nil
}
