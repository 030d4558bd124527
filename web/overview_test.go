package web

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/proptest"
	"github.com/sluice-engine/sluice/repository"
)

func TestOverviewChartsFlowAndDiagnosis(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, "description: <i>spare</i>\n"+spareChannel, ordersChannel+"- {name: sort, type: branch, routes: [{to: spare/idle}]}\n")
	s.seed()
	enginetest.Eventually(t, func() error {
		flow := decode[flowJSON](t, s.play(scenario{request: "GET /api/v1/flow", status: 200}))
		for _, e := range flow.Edges {
			if e.Kind == engine.Branch && e.From == "orders/store" && e.To == "spare/idle" && *e.Rate > 0 {
				return nil
			}
		}
		return fmt.Errorf("the branch has no rate in %+v", flow)
	})
	for path, want := range map[string][4]int64{apiRoot: {5, 2, 1, 1}, apiRoot + "/channels/spare": {1, 1}, apiStore: {4, 1, 1, 1}} {
		enginetest.Eventually(t, func() error {
			var got [4]int64
			for _, p := range decode[seriesJSON](t, s.play(scenario{request: "GET " + path + "/series?period=week", status: 200})).Samples {
				got = [4]int64{got[0] + p.Received, got[1] + p.Processed, got[2] + p.Filtered, got[3] + p.Errored}
			}
			if got != want {
				return fmt.Errorf("%s counts %v, want %v", path, got, want)
			}
			return nil
		})
	}
	d := decode[diagnosisJSON](t, s.play(scenario{request: "GET " + apiStore + "/diagnosis", status: 200}))
	if d.Owner != "node-1" || d.Messages != 4 || d.EstimatedBytes < 1000 || d.EstimatedBytes > 10_000 || d.CacheHits+d.CacheMisses != 4 || d.Tables[0].Bytes == 0 {
		t.Errorf("the diagnosis is %+v", d)
	}

	s.enqueue("", "outage")
	s.awaitText("/api/v1/channels", `"waiting_since"`)
	s.playAll([]scenario{
		{request: "GET " + apiStore, status: 200, has: parts(`"oldest_waiting_at":"2`, `"oldest_waiting_seconds"`)},
		{request: "GET /api/v1/channels?order=trouble", status: 200, has: parts(`"name":"orders"`, `"stuck_queues":1`, `"errors":1`, `"name":"spare"`)},
		{request: "GET /api/v1/channels?order=size", status: 400, has: parts("use trouble")},
		{request: "GET /api/v1/series", status: 200, has: parts(`"period":"minutes"`)},
		{request: "GET /api/v1/series?period=year", status: 400, has: parts("year", "day or week")},
		{request: "GET /api/v1/channels/absent/series", status: 404},
		{request: "GET /", status: 200, lacks: parts("<i>", "NaN"),
			has: parts("1 of 2 needs", `href="/channels/orders"`, "oldest waiting", "#icon-branch", "to spare/idle", "Throughput", `href="/channels/spare"`, "&lt;i&gt;spare", "<polyline")},
		{request: "GET /channels/spare?period=hour", status: 200, has: parts(`aria-current="true">1 hour`, "Throughput", `d="M`)},
		{request: "GET /flow", status: 200, has: parts(`class="arrow branch`, "spare/idle"), lacks: parts("ZgotmplZ")},
		{request: "GET " + store + "/charts?period=day", status: 200, has: parts("Throughput", `d="M`, "Backlog", "Latency", "slowest"), lacks: parts("NaN")},
		{request: "GET " + store + "/diagnosis", status: 200, has: parts("node-1", "An estimate for 5 messages", "Dead rows")},
	})
}

func TestALineBreaksWhereNoNodeRan(t *testing.T) {
	p := repository.Period{Name: "hour", Length: 9 * time.Second, Step: time.Second}
	series := engine.Series{Period: p, Until: time.Unix(109, 0)}
	for _, second := range []int64{100, 101, 105} {
		series.Samples = append(series.Samples, repository.Sample{At: time.Unix(second, 0), Through: time.Unix(second+1, 0), Queued: second - 100})
	}
	all := drawCharts(series).All
	if line := all[1].Lines[0]; line.Path != "M5.00 100.0h0L15.00 83.3M55.00 16.7h0" || line.Last != "5" || all[1].Levels[0].Label != "6" {
		t.Errorf("the backlog is %+v", all[1])
	}
	if all[2].Blank == "" {
		t.Error("the latency of no messages is drawn")
	}
}

func TestAnyFlowIsLaidOutWithoutOverlap(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var flow engine.Flow
		n := rapid.IntRange(1, 9).Draw(t, "queues")
		for i := range n {
			q := engine.FlowNode{Channel: fmt.Sprint(i), DeviceStatus: engine.DeviceStatus{Name: "q", Queue: &engine.QueueStatus{}}}
			if flow.Nodes = append(flow.Nodes, q); rapid.Bool().Draw(t, "source") {
				in := engine.FlowNode{Channel: q.Channel, DeviceStatus: engine.DeviceStatus{Name: "in"}}
				flow.Nodes, flow.Edges = append(flow.Nodes, in), append(flow.Edges, engine.FlowEdge{From: in.ID(), To: q.ID(), Kind: engine.Intake})
			}
			for _, to := range rapid.SliceOfNDistinct(rapid.IntRange(0, n-1), 0, 3, rapid.ID).Draw(t, "targets") {
				flow.Edges = append(flow.Edges, engine.FlowEdge{From: q.ID(), To: fmt.Sprint(to, "/q"), Kind: engine.Branch})
			}
		}
		boxes, arrows := 0, 0
		for _, m := range layOut(flow) {
			boxes, arrows = boxes+len(m.Boxes), arrows+len(m.Arrows)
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
