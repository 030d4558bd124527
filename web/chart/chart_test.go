package chart

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestALineHasAGapWhereSamplesAreMissing(t *testing.T) {
	p := telemetry.Period{Name: "hour", Length: 9 * time.Second, Step: time.Second}
	series := inspect.Series{Period: p, Until: time.Unix(109, 0)}
	for _, second := range []int64{100, 101, 105} {
		series.Samples = append(series.Samples, telemetry.Sample{At: time.Unix(second, 0), Through: time.Unix(second+1, 0), Queued: second - 100})
	}
	all := Draw(series).All
	if line := all[1].Lines[0]; line.Path != "M5.00 100.0h0L15.00 83.3M55.00 16.7h0" || line.Overall != "5" || all[1].Levels[0].Label != "6" {
		t.Errorf("the backlog is %+v", all[1])
	}
	if all[2].EmptyText == "" {
		t.Error("the latency of no messages is drawn")
	}
}

func TestTheLegendsCoverTheWholePeriod(t *testing.T) {
	series := inspect.Series{Period: telemetry.Periods()[0], Until: time.Unix(110, 0)}
	add := func(count int64, latency float64, hasHistogram bool) {
		at := time.Unix(100+2*int64(len(series.Samples)), 0)
		s := telemetry.Sample{At: at, Through: at.Add(2 * time.Second), Queued: count}
		s.Activity = telemetry.Activity{Received: count, Processed: count, LatencySum: float64(count) * latency, LatencyMax: latency}
		for i := int64(0); hasHistogram && i < count; i++ {
			s.Latencies.Observe(latency)
		}
		series.Samples = append(series.Samples, s)
	}
	add(1, 0.8, false)
	add(12, 0.1, true)
	add(3, 2, true)
	var legends string
	for _, c := range Draw(series).All {
		for _, line := range c.Lines {
			legends += line.Name + " " + line.Overall + ", "
		}
	}
	const want = `^received 16, processed 16, filtered 0, errored 0, queued 12, delayed 0, ` +
		`median (9[5-9]|10[0-5])\S* ms, p99 (1\.9\d*|2|2\.00) s, mean 500 ms, slowest 2(\.00)? s, $`
	if !regexp.MustCompile(want).MatchString(legends) {
		t.Errorf("the legends are %s", legends)
	}
}

func TestAnyFlowIsLaidOutWithoutOverlap(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var flow inspect.Flow
		n := rapid.IntRange(1, 9).Draw(t, "queues")
		for i := range n {
			q := inspect.FlowNode{Channel: fmt.Sprint(i), DeviceStatus: inspect.DeviceStatus{Name: "q", Queue: &inspect.QueueStatus{}}}
			flow.Nodes = append(flow.Nodes, q)
			if rapid.Bool().Draw(t, "source") {
				in := inspect.FlowNode{Channel: q.Channel, DeviceStatus: inspect.DeviceStatus{Name: "in"}}
				flow.Nodes = append(flow.Nodes, in)
				flow.Edges = append(flow.Edges, inspect.FlowEdge{From: in.ID(), To: q.ID(), Kind: inspect.Intake})
			}
			for _, to := range rapid.SliceOfNDistinct(rapid.IntRange(0, n-1), 0, 3, rapid.ID).Draw(t, "targets") {
				flow.Edges = append(flow.Edges, inspect.FlowEdge{From: q.ID(), To: fmt.Sprint(to, "/q"), Kind: inspect.Branch})
			}
		}
		boxes := 0
		arrows := 0
		for _, m := range LayOutFlow(flow) {
			boxes += len(m.Boxes)
			arrows += len(m.Arrows)
			for i, a := range m.Boxes {
				if a.X < 0 || a.Y < 0 || a.X+a.Width > m.Width || a.Y+a.Height > m.Height {
					t.Fatalf("%s is off the map", a.ID())
				}
				for _, b := range m.Boxes[:i] {
					if a.X < b.X+b.Width && b.X < a.X+a.Width && a.Y < b.Y+b.Height && b.Y < a.Y+a.Height {
						t.Fatalf("%s covers %s", a.ID(), b.ID())
					}
				}
			}
			for _, a := range m.Arrows {
				if a.back == (a.from.Y < a.to.Y) || !strings.HasSuffix(a.Path, fmt.Sprint("V", a.to.Y)) || strings.Contains(a.Path, "-") {
					t.Fatalf("the arrow from %s to %s is %s", a.From, a.To, a.Path)
				}
			}
		}
		if boxes != len(flow.Nodes) || arrows != len(flow.Edges) {
			t.Fatalf("%d of %d nodes and %d of %d edges are drawn", boxes, len(flow.Nodes), arrows, len(flow.Edges))
		}
	})
}
