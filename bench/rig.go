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

	"github.com/sluice-engine/sluice/internal/localpg"
)

// patience ends a turn that has stalled.
const patience = 2 * time.Minute

// A rig is the PostgreSQL that all systems share, and what has been measured on it.
type rig struct {
	options
	admin  *pgx.Conn
	corpus *corpus
	report *report
	// undo has what must be closed or dropped, oldest first. Those below kept last for the whole run.
	undo []func() error
	kept int
	// deadline, unless zero, is when the rounds of the running case are to have ended.
	deadline time.Time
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
	if r.admin, err = r.connect(ctx, r.url); err != nil {
		return nil, err
	}
	r.kept = len(r.undo)
	r.report.Setup = map[string]string{"cores": fmt.Sprint(runtime.NumCPU()), "go": runtime.Version(), "rounds": fmt.Sprint(o.rounds)}
	for _, name := range []string{"server_version", "fsync", "synchronous_commit", "shared_buffers", "max_wal_size"} {
		var value string
		if err := r.admin.QueryRow(ctx, `SELECT current_setting($1)`, name).Scan(&value); err != nil {
			return nil, err
		}
		if r.report.Setup[name] = value; value == "off" {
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
	r.later(func() error { return os.RemoveAll(dir) })
	// Under root the server runs as another account, which has to pass through.
	if err := os.Chmod(dir, 0o711); err != nil {
		return err
	}
	server, err := localpg.Start(ctx, localpg.Options{Dir: dir})
	if err != nil {
		return err
	}
	r.later(server.Close)
	r.url = server.URL
	return nil
}

func (r *rig) later(undo func() error) { r.undo = append(r.undo, undo) }

// mark names what is open now, for tidy.
func (r *rig) mark() int { return len(r.undo) - r.kept }

// tidy closes what has been opened since the mark.
func (r *rig) tidy(mark int) (err error) {
	for _, undo := range slices.Backward(r.undo[r.kept+mark:]) {
		err = errors.Join(err, undo())
	}
	r.undo = r.undo[:r.kept+mark]
	return err
}

func (r *rig) close() error { return r.tidy(-r.kept) }

// count scales a number of messages.
func (r *rig) count(n int) int { return max(int(float64(n)*r.scale), 2) }

// database returns the URL of a new, empty database.
func (r *rig) database(ctx context.Context) (string, error) {
	name := "bench_" + strings.ToLower(rand.Text())
	if _, err := r.admin.Exec(ctx, `CREATE DATABASE `+name); err != nil {
		return "", err
	}
	r.later(func() error {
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
		r.later(func() error { return conn.Close(context.WithoutCancel(ctx)) })
	}
	return conn, err
}

// A turn is one measurement of one system. What it opens is closed after it.
type turn struct {
	name string
	run  func(context.Context) (float64, error)
}

// turns runs each turn once in each round, forwards and backwards by turns, so
// that neighbours always meet the machine in much the same state. It returns the
// results by name, and reports their medians as the figures case/name.
func (r *rig) turns(ctx context.Context, name string, into map[string]float64, turns ...turn) (map[string][]float64, error) {
	results, began := map[string][]float64{}, time.Now()
	for round := range r.rounds {
		if round > 0 && !r.deadline.IsZero() && time.Until(r.deadline) < time.Since(began)/time.Duration(round) {
			r.report.Setup["rounds of "+name] = fmt.Sprint(round)
			break
		}
		for _, t := range turns {
			mark := r.mark()
			bounded, cancel := context.WithTimeout(ctx, patience)
			result, err := t.run(bounded)
			cancel()
			if err := errors.Join(err, r.tidy(mark)); err != nil {
				return nil, fmt.Errorf("%s: %w", t.name, err)
			}
			results[t.name] = append(results[t.name], result)
		}
		slices.Reverse(turns)
	}
	for who, values := range results {
		into[name+"/"+who] = median(values)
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

// until polls a condition.
func until(ctx context.Context, holds func() (bool, error)) error {
	for {
		if ok, err := holds(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}
