package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// benchChannels compares 100 channels, each with a source of its own, with the better of two results for one channel.
func benchChannels(ctx context.Context, r *rig) error {
	const many = 100
	n := r.count(2*batchSize) * many
	one := sluiceOpener(r, channelSpec{queue: batchMode})
	together := func(s subject, ctx context.Context, n int) (float64, error) {
		if err := s.start(ctx); err != nil {
			return 0, err
		}
		return s.timed(ctx, n, func() error {
			s.expect(n)
			var sources errgroup.Group
			for c := range many {
				sources.Go(func() (err error) {
					for from := c; from < n && err == nil; from += many * batchSize {
						err = s.system.(*sluice).putIn(ctx, c, from, min(from+many*batchSize, n), many)
					}
					return err
				})
			}
			return sources.Wait()
		})
	}
	rates, err := r.runRounds(ctx, "channels", r.report.Rates,
		onNewSubject("one_in_turn", one, subject.storeThenDrain, n), onNewSubject("one_flowing", one, subject.flow, n),
		onNewSubject("hundred", func(ctx context.Context) (subject, error) {
			return sluiceOpener(r, channelSpec{queue: batchMode, channels: many, checker: newChecker(many)})(ctx)
		}, together, n))
	r.report.compare("100_channels_vs_one", rates["hundred"], rates["one_in_turn"], rates["one_flowing"])
	return err
}

// benchBodySizes stores and drains the same number of bytes in bodies of three sizes, 10 MB to a commit.
func benchBodySizes(ctx context.Context, r *rig) error {
	var measurements []measurement
	for i, name := range []string{"100KB", "1MB", "10MB"} {
		size := []int{100_000, 1_000_000, 10_000_000}[i]
		n := r.count(200_000_000 / size)
		open := sluiceOpener(r, channelSpec{queue: batchMode, corpus: newCorpus(size)})
		nanosecondsPerByte := func(s subject, ctx context.Context, n int) (float64, error) {
			store := func() error { return s.store(ctx, n, 10_000_000/size) }
			start := func() error { return s.start(ctx) }
			bytesPerSecond, err := s.timed(ctx, n*size, store, start)
			return 1e9 / bytesPerSecond, err
		}
		measurements = append(measurements, onNewSubject(name, open, nanosecondsPerByte, n))
	}
	times, err := r.runRounds(ctx, "ns_per_byte", r.report.Figures, measurements...)
	r.report.compare("byte_time_1MB_vs_100KB", times["1MB"], times["100KB"])
	r.report.compare("byte_time_10MB_vs_1MB", times["10MB"], times["1MB"])
	return err
}

// openFilled returns a running subject in batch mode that has processed n messages.
func openFilled(ctx context.Context, r *rig, settings string, n int) (s subject, err error) {
	s, err = sluiceOpener(r, channelSpec{queue: batchMode + settings})(ctx)
	for n > 0 && err == nil {
		_, err = s.flow(ctx, min(n, 100_000))
		n -= 100_000
	}
	return s, err
}

// benchGrowth compares an empty database with one that has 5 million processed messages.
func benchGrowth(ctx context.Context, r *rig) error {
	n := r.count(100_000)
	large, err := openFilled(ctx, r, "", r.count(5_000_000))
	if err != nil {
		return err
	}
	rates, err := r.runRounds(ctx, "growth", r.report.Rates,
		onNewSubject("empty", sluiceOpener(r, channelSpec{queue: batchMode}), subject.flow, n),
		measurement{"5_million", func(ctx context.Context) (float64, error) { return large.flow(ctx, n) }})
	r.report.compare("5_million_vs_empty", rates["5_million"], rates["empty"])
	return err
}

// benchPurge times the same work while maintenance is purging a backlog of settled messages, and while it is not.
func benchPurge(ctx context.Context, r *rig) error {
	n := r.count(50_000)
	s, err := openFilled(ctx, r, ", retention: 1s", r.count(300_000))
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	var purged []float64
	rates, err := r.runRounds(ctx, "purge", r.report.Rates,
		measurement{"at_rest", func(ctx context.Context) (float64, error) { return s.flow(ctx, n) }},
		measurement{"purging", func(ctx context.Context) (float64, error) {
			purging, stop := context.WithCancel(ctx)
			defer stop()
			ended := make(chan error, 1)
			began := time.Now()
			go func() {
				count, err := s.system.(*sluice).node.Maintenance.Maintain(purging)
				purged = append(purged, float64(count)/time.Since(began).Seconds())
				if purging.Err() != nil {
					err = nil
				} else if err == nil && r.scale >= 1 {
					err = fmt.Errorf("the purge ended before the measurement, after %d messages", count)
				}
				ended <- err
			}()
			perSecond, err := s.flow(ctx, n)
			stop()
			return perSecond, errors.Join(err, <-ended)
		}})
	r.report.compare("purging_vs_at_rest", rates["purging"], rates["at_rest"])
	r.report.Rates["purge/purged"] = median(purged)
	return err
}
