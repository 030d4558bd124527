package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
)

// peakFlag has this program run one mode of the engine, and print its own peak of memory.
const peakFlag = "peak"

func (r *rig) memory(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, mode := range []string{"regular", "batch", "lanes"} {
		url, err := r.database(ctx)
		if err != nil {
			return err
		}
		child := exec.CommandContext(ctx, self, "-"+peakFlag, mode, "-scale", fmt.Sprint(r.scale))
		child.Env, child.Stderr = append(os.Environ(), peakURL+"="+url), os.Stderr
		out, err := child.Output()
		if err != nil {
			return err
		}
		if r.report.Figures["peak_MB/"+mode], err = strconv.ParseFloat(string(out), 64); err != nil {
			return err
		}
	}
	return nil
}

// peakURL names the child's database, which stays off its command line.
const peakURL = "SLUICE_BENCH_DATABASE_URL"

// runForPeak takes messages in as fast as it can, while it processes them.
func runForPeak(ctx context.Context, o options, stdout io.Writer) (err error) {
	r := &rig{options: o, corpus: newCorpus(1000)}
	defer func() { err = errors.Join(err, r.close()) }()
	p, n := plan{queue: batchMode}, 200_000
	switch o.peak {
	case "regular":
		p, n = plan{queue: regularMode}, 10_000
	case "lanes":
		p = plan{queue: lanesMode, keys: laneKeys}
	}
	s, err := r.sluiceOn(ctx, os.Getenv(peakURL), p)
	if err != nil {
		return err
	}
	if _, err := s.flow(ctx, r.count(n)); err != nil {
		return err
	}
	status, err := os.ReadFile("/proc/self/status")
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if peak == nil {
		return errors.Join(errors.New("the peak of memory can be read only on Linux"), err)
	}
	kB, err := strconv.ParseFloat(string(peak[1]), 64)
	fmt.Fprint(stdout, kB/1024)
	return err
}

// storedBytes stores and drains in batches, and measures the log and the database before any vacuum.
func (r *rig) storedBytes(ctx context.Context) error {
	n := r.count(40_000)
	for name, open := range map[string]opener{"sluice": r.sluice(plan{queue: batchMode}), "river": r.river(2000), "watermill": r.watermill(batchSize)} {
		s, err := open(ctx)
		if err != nil {
			return err
		}
		conn, err := r.connect(ctx, s.url)
		if err != nil {
			return err
		}
		var before, after [2]float64
		measure := func(into *[2]float64) error {
			return conn.QueryRow(ctx, `SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0'`).Scan(&into[0], &into[1])
		}
		if err = measure(&before); err == nil {
			_, err = s.storeThenDrain(ctx, n)
		}
		if err := errors.Join(err, measure(&after), r.tidy(0)); err != nil {
			return err
		}
		r.report.Figures["database_bytes/"+name] = (after[0] - before[0]) / float64(n)
		r.report.Figures["wal_bytes/"+name] = (after[1] - before[1]) / float64(n)
	}
	return nil
}
