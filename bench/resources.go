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

// peakFlag makes this program run the engine in one mode, and print its own peak memory.
const peakFlag = "peak"

// benchMemory measures the peak memory of each mode in a child process.
func benchMemory(ctx context.Context, r *rig) error {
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
		child.Env = append(os.Environ(), peakURL+"="+url)
		child.Stderr = os.Stderr
		out, err := child.Output()
		if err != nil {
			return err
		}
		peak, err := strconv.ParseFloat(string(out), 64)
		if err != nil {
			return err
		}
		r.report.Figures["peak_MB/"+mode] = peak
	}
	return nil
}

// peakURL is the environment variable with the child's database URL, which stays off its command line.
const peakURL = "SLUICE_BENCH_DATABASE_URL"

// runForPeak stores messages as fast as it can while it processes them, and prints the peak memory in MB.
func runForPeak(ctx context.Context, o options, stdout io.Writer) (err error) {
	r := &rig{options: o, corpus: newCorpus(1000)}
	defer func() { err = errors.Join(err, r.close()) }()
	spec := channelSpec{queue: batchMode}
	n := 200_000
	switch o.peak {
	case "regular":
		spec = channelSpec{queue: regularMode}
		n = 10_000
	case "lanes":
		spec = channelSpec{queue: lanesMode, keys: laneKeys}
	}
	s, err := startSluice(ctx, r, os.Getenv(peakURL), spec)
	if err != nil {
		return err
	}
	if _, err := s.flow(ctx, r.count(n)); err != nil {
		return err
	}
	status, err := os.ReadFile("/proc/self/status")
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if peak == nil {
		return errors.Join(errors.New("the peak memory can be read only on Linux"), err)
	}
	kB, err := strconv.ParseFloat(string(peak[1]), 64)
	fmt.Fprint(stdout, kB/1024)
	return err
}

// benchStoredBytes stores and drains in batches, and measures the write-ahead log and the database before any vacuum.
func benchStoredBytes(ctx context.Context, r *rig) error {
	n := r.count(40_000)
	for name, open := range map[string]opener{
		"sluice":    sluiceOpener(r, channelSpec{queue: batchMode}),
		"river":     riverOpener(r, 2000),
		"watermill": watermillOpener(r, batchSize),
	} {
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
		err = measure(&before)
		if err == nil {
			_, err = s.storeThenDrain(ctx, n)
		}
		if err := errors.Join(err, measure(&after), r.cleanUpTo(0)); err != nil {
			return err
		}
		r.report.Figures["database_bytes/"+name] = (after[0] - before[0]) / float64(n)
		r.report.Figures["wal_bytes/"+name] = (after[1] - before[1]) / float64(n)
	}
	return nil
}
