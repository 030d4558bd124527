// Bench runs Sluice and its peers alternately against one PostgreSQL, and reports the medians of their ratios.
// The method and the figures are in docs/contributing/performance.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"

	"github.com/sluice-engine/sluice/internal/dev/demo"
)

type options struct {
	quick, json            bool
	only, url, chart, peak string
	profile                string
	rounds                 int
	scale                  float64
}

func main() {
	var o options
	flag.BoolVar(&o.quick, "quick", false, "measure only the headline ratios, in under 5 minutes")
	flag.BoolVar(&o.json, "json", false, "print JSON in place of tables")
	flag.StringVar(&o.only, "only", "", "run the cases whose names match this `pattern`")
	flag.StringVar(&o.url, "database-url", "", "a PostgreSQL on which to create databases, as a superuser (a private one)")
	flag.StringVar(&o.chart, "chart", "", "draw the rates as SVG in this `file`")
	flag.StringVar(&o.profile, "cpuprofile", "", "write this process's CPU profile to a `file`")
	flag.StringVar(&o.peak, peakFlag, "", "for the case memory, which runs each `mode` in a process of its own")
	flag.IntVar(&o.rounds, "rounds", 3, "how many turns each system gets")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the numbers of messages by this")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A benchCase adds some figures to the report.
type benchCase struct {
	name string
	run  func(context.Context, *rig) error
	// once makes a quick run call the case only once: its rounds share a database, or it has none.
	once bool
}

func headlineCases() []benchCase {
	return []benchCase{
		{name: "batch", run: benchBatch},
		{name: "short_batch", run: benchShortBatch},
		{name: "regular", run: benchRegular},
		{name: "lanes", run: benchLanes},
		{name: "far", run: benchFar},
		{name: "sqs", run: benchSQS},
		{name: "network", run: benchNetwork},
		{name: "realistic", run: benchRealistic},
		{name: "latency", run: benchLatency},
		{name: "disk", run: benchDisk, once: true},
		{name: "snapshot", run: benchSnapshot, once: true},
	}
}

func otherCases() []benchCase {
	return []benchCase{
		{name: "short_regular", run: benchShortRegular},
		{name: "saturated", run: benchSaturatedSQS},
		{name: "channels", run: benchChannels},
		{name: "bodies", run: benchBodySizes},
		{name: "files", run: benchFiles},
		{name: "poll", run: benchPoll},
		{name: "mllp", run: benchMLLP},
		{name: "memory", run: benchMemory},
		{name: "bytes", run: benchPeerBytes},
		{name: "purge", run: benchPurge},
		{name: "growth", run: benchGrowth},
	}
}

func run(ctx context.Context, o options, stdout, progress io.Writer) (err error) {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	cases := headlineCases()
	if !o.quick {
		cases = append(cases, otherCases()...)
	}
	cases = slices.DeleteFunc(cases, func(c benchCase) bool { return !only.MatchString(c.name) })
	if len(cases) == 0 {
		return fmt.Errorf("-only: no case matches %q", o.only)
	}
	if o.rounds < 1 || o.scale <= 0 {
		return errors.New("-rounds and -scale must be above 0")
	}
	if err := demo.UseDummyAWSSettings(); err != nil {
		return err
	}
	if o.peak != "" {
		return runForPeak(ctx, o, stdout)
	}
	r, err := newRig(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	runCases := r.runFull
	if o.quick {
		runCases = r.runQuick
	}
	if err := runCases(ctx, cases, progress); err != nil {
		return err
	}
	if o.chart != "" {
		if err := os.WriteFile(o.chart, r.report.chart(), 0o644); err != nil {
			return err
		}
	}
	if o.json {
		out := json.NewEncoder(stdout)
		out.SetIndent("", "  ")
		return out.Encode(r.report)
	}
	return r.report.print(stdout)
}
