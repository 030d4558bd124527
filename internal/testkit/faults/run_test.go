//go:build linux

package faults

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

type settings struct {
	seed                      uint64
	messages, faults, servers int
	duration                  time.Duration
	only                      []Kind
	soak                      bool
	logs                      string
}

// shortRun is the duration of the run that has no flags.
const shortRun = 16 * time.Second

// flagSettings is package state because TestMain has no other way to hand flags to a test.
var flagSettings settings

func TestMain(m *testing.M) {
	flag.Uint64Var(&flagSettings.seed, "seed", 1, "draws the faults")
	flag.IntVar(&flagSettings.messages, "messages", 3000, "how many plain messages to send")
	flag.IntVar(&flagSettings.faults, "faults", len(kinds()), "how many faults to inject")
	flag.IntVar(&flagSettings.servers, "nodes", 3, "how many servers to run")
	flag.DurationVar(&flagSettings.duration, "duration", shortRun, "the time over which messages and faults are spread, if the machine keeps up")
	flag.BoolVar(&flagSettings.soak, "soak", false, "purge after 10 s, inject only reloads, and require flat memory, goroutines and connections")
	flag.StringVar(&flagSettings.logs, "logs", "", "a folder for the nodes' logs")
	flag.Func("only", fmt.Sprint("the kinds of fault, with commas, out of ", kinds()), func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			if !slices.Contains(kinds(), Kind(name)) {
				return fmt.Errorf("there is no fault %q", name)
			}
			flagSettings.only = append(flagSettings.only, Kind(name))
		}
		return nil
	})
	flag.Parse()
	if flagSettings.messages < 1 || flagSettings.servers < 1 || flagSettings.servers > 9 || flagSettings.faults < 0 || flagSettings.duration <= 0 {
		fmt.Println("-messages and -duration must be above 0, -faults at least 0, and -nodes from 1 to 9")
		os.Exit(2)
	}
	if flagSettings.soak && flagSettings.only == nil {
		flagSettings.only = []Kind{Reload}
	}
	os.Exit(m.Run())
}

func TestThePromiseHoldsUnderFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: builds the binary, and runs three servers under faults")
	}
	if flagSettings.logs != "" {
		if err := os.MkdirAll(flagSettings.logs, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	r := newRig(t, flagSettings)
	t.Logf("seed %d; times count from %s", r.seed, r.began.Format("15:04:05.000"))
	checkUsage := func() {}
	if r.soak {
		checkUsage = r.watchUsage()
	}
	injected := r.run(plan(r.settings, r.routes))
	took := r.now()
	checkUsage()
	record := r.record(injected)
	verdict := Check(record)
	for guarantee, violations := range verdict.Violations {
		t.Errorf("violated: %s:\n%s", guarantee, strings.Join(violations, "\n"))
	}
	r.requireCopies()
	r.requireAckFaults()
	r.requireCoverage(verdict.Coverage, injected)
	if t.Failed() {
		for _, f := range injected {
			t.Logf("%v to %v: %s (node %d, flow %s)",
				f.Begin.Round(time.Millisecond), f.End.Round(time.Millisecond), f.Kind, f.Node, r.routes[f.Flow].Name)
		}
	}
	t.Logf("seed %d: %d messages acknowledged and %d delivered by %d nodes in %v\n%s",
		r.seed, r.acknowledged.Load(), r.delivered.Load(), len(r.nodes), took.Round(time.Second), summary(record, verdict, r.faults))
}

// requireCopies fails a run that sent a whole padded batch, and in which no node used COPY.
func (r *rig) requireCopies() {
	var copies int
	for _, n := range r.nodes {
		copies += n.proxy.Copies()
	}
	r.t.Logf("%d stores went by COPY; %d faults cut one before its commit, and %d after",
		copies, r.copiesCut.before.Load(), r.copiesCut.after.Load())
	sentPaddedBatch := slices.ContainsFunc(r.routes, func(c *route) bool {
		return c.percent > 0 && c.feed == byBatches && len(c.Acknowledged) >= batchSize
	})
	if copies == 0 && sentPaddedBatch {
		r.t.Error("no store went by COPY, so that path was not tested; the padded batches may be too small for it")
	}
}

// requireCoverage fails a run that lacked one of the hard cases.
func (r *rig) requireCoverage(c Coverage, injected []Fault) {
	r.t.Logf("%d poison and %d bad messages were errored, %d bodies expanded, %d are stored in pieces, and %d messages were sent on both sides of a rename",
		c.Poison, c.Bad, c.Expanded, c.InPieces, c.AcrossRename)
	for _, n := range r.nodes {
		r.t.Logf("the memory of node %d peaked at %d MB", n.id, n.peakMemory()>>20)
	}
	if !r.soak && (c.Poison == 0 || c.Bad == 0 || c.Expanded == 0 || c.InPieces == 0) {
		r.t.Error("the run lacked poison messages, bad messages, bodies that expand, or bodies in pieces")
	}
	renamed := slices.ContainsFunc(injected, func(f Fault) bool { return f.Kind == Rename || f.Kind == RenameAtStart })
	everyKind := r.only == nil && r.faults >= len(kinds())
	if (renamed || everyKind) && c.AcrossRename == 0 {
		r.t.Error("no message was sent both before and after a rename, so their idempotency keys were not compared")
	}
}

func summary(record Record, v Verdict, planned int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "repeats: %d, of at most %d; and %d sends that hung or failed\n", v.Repeats, v.Bound, v.Failed)
	fmt.Fprintf(&text, "good messages errored after a lost probe: %d\n", v.Overtaken)
	for _, f := range record.Flows {
		alone := Check(Record{Flows: []Flow{f}, Faults: record.Faults})
		fmt.Fprintf(&text, "  %-13s %8d messages, %d repeats of at most %d", f.Name, len(f.Acknowledged), alone.Repeats, alone.Bound)
		if len(f.Deliveries) > 0 {
			fmt.Fprintf(&text, ", the last delivery at %v", f.Deliveries[len(f.Deliveries)-1].At.Round(time.Second))
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "faults: %d took effect, of %d planned\n", len(record.Faults), planned)
	counts := map[Kind]int{}
	for _, f := range record.Faults {
		counts[f.Kind]++
	}
	for _, kind := range kinds() {
		fmt.Fprintf(&text, "  %-19s %d\n", kind, counts[kind])
	}
	takeovers := Takeovers(record)
	slices.SortFunc(takeovers, func(a, b Takeover) int { return cmp.Compare(a.Took, b.Took) })
	text.WriteString("seconds until the failed node's queues delivered again (* with another fault at the same time):\n")
	for _, kind := range []Kind{Kill, LongFreeze, LongPartition} {
		fmt.Fprintf(&text, "  %-19s", kind)
		for _, t := range takeovers {
			if t.Fault.Kind == kind {
				fmt.Fprintf(&text, " %.1f%s", t.Took.Seconds(), map[bool]string{true: "*"}[t.Disturbed])
			}
		}
		text.WriteString("\n")
	}
	return text.String()
}
