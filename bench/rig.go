package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/dev/localpg"
)

// measurementTimeout ends a measurement that has stalled.
const measurementTimeout = 2 * time.Minute

// A rig is what all cases share: the options, the PostgreSQL server, the open resources and the report.
type rig struct {
	options
	admin  *pgx.Conn
	corpus *corpus
	report *report
	// cleanups close or drop the open resources, oldest first. permanent counts those at the start of the list
	// that stay open for the whole run.
	cleanups  []func() error
	permanent int
	// firstRound is how many rounds of the running case a quick run has done before.
	firstRound int
}

func newRig(ctx context.Context, o options) (_ *rig, err error) {
	r := &rig{options: o, corpus: newCorpus(1000), report: newReport()}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.close())
		}
	}()
	if r.url == "" {
		if err := r.startServer(ctx); err != nil {
			return nil, err
		}
	}
	r.admin, err = r.connect(ctx, r.url)
	if err != nil {
		return nil, err
	}
	r.permanent = len(r.cleanups)
	r.report.Setup = map[string]string{"cores": fmt.Sprint(runtime.NumCPU()), "go": runtime.Version(), "rounds": fmt.Sprint(o.rounds)}
	for _, name := range []string{"server_version", "fsync", "synchronous_commit", "shared_buffers", "max_wal_size"} {
		var value string
		if err := r.admin.QueryRow(ctx, `SELECT current_setting($1)`, name).Scan(&value); err != nil {
			return nil, err
		}
		r.report.Setup[name] = value
		if value == "off" {
			return nil, fmt.Errorf("the server has %s off, so nothing measured on it would be durable", name)
		}
	}
	return r, nil
}

func (r *rig) startServer(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	r.onCleanup(func() error { return os.RemoveAll(dir) })
	// Under root the server runs as another account, which must be able to enter the folder.
	if err := os.Chmod(dir, 0o711); err != nil {
		return err
	}
	server, err := localpg.Start(ctx, localpg.Options{Dir: dir})
	if err != nil {
		return err
	}
	r.onCleanup(server.Close)
	r.url = server.URL
	return nil
}

func (r *rig) onCleanup(cleanup func() error) { r.cleanups = append(r.cleanups, cleanup) }

// mark identifies the resources that are open now, for cleanUpTo.
func (r *rig) mark() int { return len(r.cleanups) - r.permanent }

// cleanUpTo closes what has been opened since the mark.
func (r *rig) cleanUpTo(mark int) (err error) {
	for _, cleanup := range slices.Backward(r.cleanups[r.permanent+mark:]) {
		err = errors.Join(err, cleanup())
	}
	r.cleanups = r.cleanups[:r.permanent+mark]
	return err
}

func (r *rig) close() error { return r.cleanUpTo(-r.permanent) }

// count scales a number of messages.
func (r *rig) count(n int) int { return max(int(float64(n)*r.scale), 2) }

// database returns the URL of a new, empty database.
func (r *rig) database(ctx context.Context) (string, error) {
	name := "bench_" + strings.ToLower(rand.Text())
	if _, err := r.admin.Exec(ctx, `CREATE DATABASE `+name); err != nil {
		return "", err
	}
	r.onCleanup(func() error {
		_, err := r.admin.Exec(context.WithoutCancel(ctx), `DROP DATABASE `+name+` WITH (FORCE)`)
		return err
	})
	address, err := url.Parse(r.url)
	if err != nil {
		return "", errors.New("write -database-url as postgres://USER@HOST/DATABASE")
	}
	address.Path = "/" + name
	return address.String(), nil
}

func (r *rig) connect(ctx context.Context, url string) (*pgx.Conn, error) {
	conn, err := pgx.Connect(ctx, url)
	if err == nil {
		r.onCleanup(func() error { return conn.Close(context.WithoutCancel(ctx)) })
	}
	return conn, err
}

// A measurement produces one figure for one system. What it opens is closed after it.
type measurement struct {
	name string
	run  func(context.Context) (float64, error)
}

// runRounds runs each measurement once in each round. It reverses their order after every round, so that
// neighbours see a similar state of the machine. It returns the results by name, and adds an entry case/name
// to medians for each.
func (r *rig) runRounds(ctx context.Context, name string, medians map[string]float64, measurements ...measurement) (map[string][]float64, error) {
	results := map[string][]float64{}
	if r.firstRound%2 == 1 {
		slices.Reverse(measurements)
	}
	for range r.rounds {
		for _, m := range measurements {
			mark := r.mark()
			bounded, cancel := context.WithTimeout(ctx, measurementTimeout)
			result, err := m.run(bounded)
			cancel()
			if err := errors.Join(err, r.cleanUpTo(mark)); err != nil {
				return nil, fmt.Errorf("%s: %w", m.name, err)
			}
			results[m.name] = append(results[m.name], result)
		}
		slices.Reverse(measurements)
	}
	for system, values := range results {
		medians[name+"/"+system] = median(values)
	}
	return results, nil
}

// rate times the steps, and returns how many of n they did in a second.
func rate(n int, steps ...func() error) (float64, error) {
	runtime.GC()
	began := time.Now()
	for _, step := range steps {
		if err := step(); err != nil {
			return 0, err
		}
	}
	return float64(n) / time.Since(began).Seconds(), nil
}

// waitUntil polls a condition.
func waitUntil(ctx context.Context, condition func() (bool, error)) error {
	for {
		if ok, err := condition(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}
