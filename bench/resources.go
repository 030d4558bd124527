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

// benchMemory measures the peak memory of each mode.
func benchMemory(ctx context.Context, r *rig) error {
	for _, mode := range []string{"regular", "batch", "lanes"} {
		if err := r.measurePeak(ctx, mode); err != nil {
			return err
		}
	}
	return nil
}

// measurePeak runs a mode, the load of a format of file, or a relay of documents in a child process.
func (r *rig) measurePeak(ctx context.Context, mode string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	url, err := r.database(ctx)
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, "-"+peakFlag, mode, "-scale", fmt.Sprint(r.scale))
	child.Env = append(os.Environ(), peakURL+"="+url, "GOMEMLIMIT=384MiB") // the soft limit that sluice serve sets
	child.Stderr = os.Stderr
	out, err := child.Output()
	if err != nil {
		return err
	}
	r.report.Figures["peak_MB/"+mode], err = strconv.ParseFloat(string(out), 64)
	return err
}

// peakURL is the environment variable with the child's database URL, which stays off its command line.
const peakURL = "SLUICE_BENCH_DATABASE_URL"

// runForPeak stores messages as fast as it can while it processes them, and prints the peak memory in MB.
func runForPeak(ctx context.Context, o options, stdout io.Writer) (err error) {
	r := &rig{options: o, corpus: newCorpus(1000)}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.work(ctx, o.peak, os.Getenv(peakURL)); err != nil {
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

func (r *rig) work(ctx context.Context, mode, url string) error {
	for _, c := range fileCases() {
		if c.name != mode {
			continue
		}
		n := r.count(1_000_000)
		s, err := c.prepare(ctx, r, url, n)
		if err != nil {
			return err
		}
		return errors.Join(s.load(ctx), s.checkLoaded(ctx, n))
	}
	if n := map[string]int{"document": 1, "documents": 20}[mode]; n > 0 {
		_, err := feed{connections: 1, relays: true, document: documentSize}.run(ctx, r, url, n)
		return err
	}
	spec := channelSpec{queue: batchMode}
	n := 200_000
	switch mode {
	case "regular":
		spec = channelSpec{queue: regularMode}
		n = 10_000
	case "lanes":
		spec = channelSpec{queue: lanesMode, keys: laneKeys}
	}
	s, err := startSluice(ctx, r, url, spec)
	if err == nil {
		_, err = s.flow(ctx, r.count(n))
	}
	return err
}
