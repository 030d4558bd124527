package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"golang.org/x/sync/errgroup"
)

// realistic has two declared fields, a filter that drops one in four, a transform and an HTTP destination.
func (r *rig) realistic(ctx context.Context) error {
	open := func(queue string, keys int) opener {
		return func(ctx context.Context) (subject, error) {
			l := newLedger(max(keys, 1))
			partner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				body, _ := io.ReadAll(request.Body) // the ledger tells of one that is cut short
				l.deliver(number(body))
			}))
			r.later(func() error { partner.Close(); return nil })
			l.filtered = func(n int) bool { return !r.corpus.isPaid(n) }
			return r.sluice(plan{queue: queue + ", fields: {order_id: .order_id, customer: .customer}", keys: keys, ledger: l, devices: `
- {name: paid, type: filter, keep: '.status == "paid"'}
- {name: shape, type: transform, jq: '{order_id, total: (.items | map(.quantity * .price_cents) | add)}'}
- {name: erp, type: http-send, url: '` + partner.URL + `'}
`})(ctx)
		}
	}
	_, err := r.turns(ctx, "realistic", r.report.Rates,
		fresh("regular", open(regularMode, 0), subject.flow, r.count(2000)),
		fresh("lanes", open(lanesMode, laneKeys), subject.flow, r.count(8000)))
	return err
}

// channels compares 100 channels, each with a source of its own, with the better of one channel's two ways.
func (r *rig) channels(ctx context.Context) error {
	const many = 100
	n, one := r.count(2*batchSize)*many, r.sluice(plan{queue: batchMode})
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
	rates, err := r.turns(ctx, "channels", r.report.Rates,
		fresh("one_in_turn", one, subject.storeThenDrain, n), fresh("one_flowing", one, subject.flow, n),
		fresh("hundred", func(ctx context.Context) (subject, error) {
			return r.sluice(plan{queue: batchMode, channels: many, ledger: newLedger(many)})(ctx)
		}, together, n))
	r.report.compare("100_channels_vs_one", rates["hundred"], rates["one_in_turn"], rates["one_flowing"])
	return err
}

// bodySizes stores and drains the same bytes in bodies of three sizes, 10 MB to a commit.
func (r *rig) bodySizes(ctx context.Context) error {
	var turns []turn
	for i, name := range []string{"100KB", "1MB", "10MB"} {
		size := []int{100_000, 1_000_000, 10_000_000}[i]
		n := r.count(200_000_000 / size)
		turns = append(turns, fresh(name, r.sluice(plan{queue: batchMode, corpus: newCorpus(size)}), func(s subject, ctx context.Context, n int) (float64, error) {
			bytesPerSecond, err := s.timed(ctx, n*size, func() error { return s.store(ctx, n, 10_000_000/size) }, func() error { return s.start(ctx) })
			return 1e9 / bytesPerSecond, err
		}, n))
	}
	times, err := r.turns(ctx, "ns_per_byte", r.report.Figures, turns...)
	r.report.compare("byte_time_1MB_vs_100KB", times["1MB"], times["100KB"])
	r.report.compare("byte_time_10MB_vs_1MB", times["10MB"], times["1MB"])
	return err
}

// filled returns a running subject in batch mode that has processed n messages.
func (r *rig) filled(ctx context.Context, settings string, n int) (s subject, err error) {
	s, err = r.sluice(plan{queue: batchMode + settings})(ctx)
	for ; n > 0 && err == nil; n -= 100_000 {
		_, err = s.flow(ctx, min(n, 100_000))
	}
	return s, err
}

func (r *rig) growth(ctx context.Context) error {
	n := r.count(100_000)
	large, err := r.filled(ctx, "", r.count(5_000_000))
	if err != nil {
		return err
	}
	rates, err := r.turns(ctx, "growth", r.report.Rates,
		fresh("empty", r.sluice(plan{queue: batchMode}), subject.flow, n),
		turn{"5_million", func(ctx context.Context) (float64, error) { return large.flow(ctx, n) }})
	r.report.compare("5_million_vs_empty", rates["5_million"], rates["empty"])
	return err
}

// purge times the same work while maintenance is purging a backlog of settled messages, and while it is not.
func (r *rig) purge(ctx context.Context) error {
	n := r.count(50_000)
	s, err := r.filled(ctx, ", retention: 1s", r.count(300_000))
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	var purged []float64
	rates, err := r.turns(ctx, "purge", r.report.Rates,
		turn{"at_rest", func(ctx context.Context) (float64, error) { return s.flow(ctx, n) }},
		turn{"purging", func(ctx context.Context) (float64, error) {
			purging, stop := context.WithCancel(ctx)
			defer stop()
			ended, began := make(chan error, 1), time.Now()
			go func() {
				count, err := s.system.(*sluice).engine.Maintain(purging)
				if purged = append(purged, float64(count)/time.Since(began).Seconds()); purging.Err() != nil {
					err = nil
				} else if err == nil && r.scale >= 1 {
					err = fmt.Errorf("the purge ended before the turn, after %d messages", count)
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
