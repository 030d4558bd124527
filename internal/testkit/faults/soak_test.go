//go:build linux

package faults

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// A gauge is a measure of a node's resources that must not grow.
type gauge struct {
	name string
	// slack is the rise that is still noise.
	slack  float64
	read   func(context.Context) (float64, error)
	series []float64
}

// watchUsage samples each node 120 times over the duration, until check is called.
func (r *rig) watchUsage() (check func()) {
	var gauges []*gauge
	for _, n := range r.nodes {
		gauges = append(gauges,
			&gauge{name: fmt.Sprintf("node %d, resident MB", n.id), slack: 5, read: n.metric("process_resident_memory_bytes", 1e6)},
			&gauge{name: fmt.Sprintf("node %d, goroutines", n.id), slack: 10, read: n.metric("go_goroutines", 1)},
			&gauge{name: fmt.Sprintf("node %d, database connections", n.id), slack: 3, read: n.connections})
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for backoff.Sleep(ctx, r.duration/120) {
			for _, g := range gauges {
				value, err := g.read(r.t.Context())
				if err != nil {
					r.t.Errorf("%s: %v", g.name, err)
					return
				}
				g.series = append(g.series, value)
			}
		}
	})
	return func() {
		cancel()
		sampling.Wait()
		for _, g := range gauges {
			early, late, flat := Flat(g.series, g.slack)
			r.t.Logf("%s: %.0f in the second quarter, %.0f in the last, at most %.0f", g.name, early, late, slices.Max(append(g.series, 0)))
			if !flat {
				r.t.Errorf("%s did not stay flat: %.0f", g.name, g.series)
			}
		}
	}
}

func (n *node) metric(name string, unit float64) func(context.Context) (float64, error) {
	line := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`)
	return func(ctx context.Context) (float64, error) {
		page, err := n.call(ctx, http.MethodGet, "/metrics", nil)
		if err != nil {
			return 0, err
		}
		match := line.FindSubmatch(page)
		if match == nil {
			return 0, fmt.Errorf("/metrics lacks %s", name)
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		return value / unit, err
	}
}

func (n *node) connections(ctx context.Context) (count float64, err error) {
	err = n.rig.connect(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `
			SELECT count(*)::float8 FROM pg_stat_activity a JOIN sluice.node n ON a.application_name = 'sluice ' || n.id
			WHERE n.name = $1`, fmt.Sprint("node-", n.id)).Scan(&count)
	})
	return count, err
}
