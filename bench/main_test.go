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

func TestACaseThatIsLateTakesFewerRoundsAndSaysSo(t *testing.T) {
	r := &rig{options: options{rounds: 3}, report: &report{Setup: map[string]string{}}, deadline: time.Now()}
	results, err := r.turns(t.Context(), "late", map[string]float64{}, turn{"a", func(context.Context) (float64, error) { return 1, nil }})
	if err != nil || len(results["a"]) != 1 || r.report.Setup["rounds of late"] != "1" {
		t.Errorf("got %v and %v: %v", results, r.report.Setup, err)
	}
}

func TestTheLedgerNoticesEachFault(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for fault, deliveries := range map[string][]int{"only 3 of 4": {0, 1, 3}, "twice": {0, 1, 1, 2, 3}, "0 was delivered after 2": {2, 0, 1, 3}, "never sent": {0, 1, 2, 3, 4}, "": {1, 0, 3, 2}} {
		l := newLedger(2)
		l.expect(4)
		for _, n := range deliveries {
			l.deliver(n)
		}
		if _, err := l.await(ended); (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
			t.Errorf("%v gave %v, want %q", deliveries, err, fault)
		}
	}
}

func TestARatioIsTheMedianOverTheBestOfEachRound(t *testing.T) {
	if got := ratio([]float64{10, 10, 90}, []float64{5, 1, 1}, []float64{1, 2, 3}); got != 5 {
		t.Errorf("got %v, want 5", got)
	}
}
