// Bench runs Sluice and its peers in turns against one PostgreSQL, and reports
// the medians of their ratios. docs/performance.md has the method and the figures.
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
	"time"

	"github.com/sluice-engine/sluice/internal/demo"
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
	flag.BoolVar(&o.quick, "quick", false, "measure only the seven headline ratios")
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
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A benchCase adds some figures to the report.
type benchCase struct {
	name string
	run  func(*rig, context.Context) error
}

func headlineCases() []benchCase {
	return []benchCase{
		{"batch", (*rig).batch}, {"regular", (*rig).regular}, {"lanes", (*rig).lanes},
		{"sqs", (*rig).sqs}, {"snapshot", (*rig).snapshot}, {"latency", (*rig).latency},
	}
}

// quickSchedule says how far into a quick run each case is to end. On a slow
// machine a case keeps to that with fewer rounds, so the run takes under 5 minutes.
func quickSchedule() map[string]time.Duration {
	const s = time.Second
	return map[string]time.Duration{"batch": 125 * s, "regular": 195 * s, "lanes": 215 * s, "sqs": 230 * s, "snapshot": 255 * s, "latency": 280 * s}
}

func furtherCases() []benchCase {
	return []benchCase{
		{"short", (*rig).short}, {"realistic", (*rig).realistic}, {"saturated", (*rig).saturatedSQS}, {"network", (*rig).network}, {"channels", (*rig).channels}, {"bodies", (*rig).bodySizes},
		{"memory", (*rig).memory}, {"bytes", (*rig).storedBytes}, {"purge", (*rig).purge}, {"growth", (*rig).growth},
	}
}

func run(ctx context.Context, o options, stdout, progress io.Writer) (err error) {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	cases := headlineCases()
	if !o.quick {
		cases = append(cases, furtherCases()...)
	}
	if cases = slices.DeleteFunc(cases, func(c benchCase) bool { return !only.MatchString(c.name) }); len(cases) == 0 {
		return fmt.Errorf("-only: no case matches %q", o.only)
	}
	if o.rounds < 1 || o.scale <= 0 {
		return errors.New("-rounds and -scale must be above 0")
	}
	if err := demo.ForgetAWS(); err != nil {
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

	start := time.Now()
	for _, c := range cases {
		began := time.Now()
		if o.quick {
			r.deadline = start.Add(quickSchedule()[c.name])
		}
		if err := errors.Join(c.run(r, ctx), r.tidy(0)); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Fprintf(progress, "%s took %s\n", c.name, time.Since(began).Round(time.Second))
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
