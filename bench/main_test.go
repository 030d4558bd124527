package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheQuickRunGivesEveryHeadlineRatio(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs every system on its own PostgreSQL")
	}
	var out bytes.Buffer
	if err := run(t.Context(), options{quick: true, json: true, rounds: 1, scale: 0.005}, &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	var got report
	if err := json.Unmarshal(out.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	for key := range strings.FieldsSeq(`batch_vs_best_peer regular_vs_best_peer regular_vs_commit lanes_vs_commit
		sqs_vs_bare_sdk held_snapshot_vs_free river_latency_vs_ours
		short_batch_vs_best_peer far_lanes_vs_limit disk_vs_bare_copy sqs_default_vs_tuned script_vs_jq`) {
		if got.Ratios[key] <= 0 {
			t.Errorf("%s is missing from %v", key, got.Ratios)
		}
	}
	if ms := got.Figures["far/round_trip_ms"]; ms < 20 {
		t.Errorf("the far database answered in %v ms", ms)
	}
}

func TestASlowQuickRunHasFewerRoundsAndReportsThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turns string
		// The result of a measurement is its position in the run.
		lasting := func(name string, d time.Duration) measurement {
			return measurement{name, func(context.Context) (float64, error) {
				time.Sleep(d)
				turns += name
				return float64(len(turns)), nil
			}}
		}
		caseOf := func(name string, once bool, measurements ...measurement) benchCase {
			return benchCase{name: name, once: once, run: func(ctx context.Context, r *rig) error {
				_, err := r.runRounds(ctx, name, r.report.Rates, slices.Clone(measurements)...)
				return err
			}}
		}
		r := &rig{options: options{rounds: 3}, report: newReport()}
		r.report.Setup = map[string]string{}
		began := time.Now()
		err := r.runQuick(t.Context(), []benchCase{
			caseOf("slow", false, lasting("s", 100*time.Second)),
			caseOf("fast", false, lasting("a", time.Second), lasting("b", time.Second)),
			caseOf("whole", true, lasting("w", time.Second)),
		}, io.Discard)
		if err != nil || turns != "sabwwwsbaab" || time.Since(began) > quickLimit {
			t.Errorf("ran %s in %s: %v", turns, time.Since(began), err)
		}
		if !maps.Equal(r.report.Setup, map[string]string{"rounds of slow": "2"}) {
			t.Errorf("the setup is %v", r.report.Setup)
		}
		if !maps.Equal(r.report.Rates, map[string]float64{"slow/s": 4, "fast/a": 9, "fast/b": 8, "whole/w": 5}) {
			t.Errorf("the medians are %v", r.report.Rates)
		}
	})
}

func TestTheCheckerFindsEachFailure(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for failure, deliveries := range map[string][]int{
		"only 3 of 4":             {0, 1, 3},
		"twice":                   {0, 1, 1, 2, 3},
		"0 was delivered after 2": {2, 0, 1, 3},
		"never sent":              {0, 1, 2, 3, 4},
		"":                        {1, 0, 3, 2},
	} {
		c := newChecker(2)
		c.expect(4)
		for _, n := range deliveries {
			c.deliver(n)
		}
		_, err := c.await(ended)
		wrongError := err != nil && !strings.Contains(err.Error(), failure)
		if (err == nil) != (failure == "") || wrongError {
			t.Errorf("%v gave %v, want %q", deliveries, err, failure)
		}
	}
}

func TestARatioIsTheMedianOverTheBestOfEachRound(t *testing.T) {
	if got := ratio([]float64{10, 10, 90}, []float64{5, 1, 1}, []float64{1, 2, 3}); got != 5 {
		t.Errorf("got %v, want 5", got)
	}
}
