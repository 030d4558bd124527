package main

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"testing"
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
		sqs_vs_bare_sdk held_snapshot_vs_free river_latency_vs_ours`) {
		if got.Ratios[key] <= 0 {
			t.Errorf("%s is missing from %v", key, got.Ratios)
		}
	}
}

func TestALateCaseRunsFewerRoundsAndReportsThat(t *testing.T) {
	r := &rig{options: options{rounds: 3}, report: &report{Setup: map[string]string{}}, deadline: time.Now()}
	instant := measurement{name: "a", run: func(context.Context) (float64, error) { return 1, nil }}
	results, err := r.runRounds(t.Context(), "late", map[string]float64{}, instant)
	if err != nil || len(results["a"]) != 1 || r.report.Setup["rounds of late"] != "1" {
		t.Errorf("got %v and %v: %v", results, r.report.Setup, err)
	}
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
