package web

import (
	"fmt"
	"testing"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/route"
)

func TestOverviewChartsFlowAndDiagnosis(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	s := newSiteWith(t, "description: <i>spare</i>\n"+spareChannel, ordersChannel+"- {name: sort, type: branch, routes: [{to: spare/idle}]}\n")
	s.seed()
	enginetest.Eventually(t, func() error {
		flow := decode[flowJSON](t, s.check(scenario{request: "GET /api/v1/flow", status: 200}))
		for _, e := range flow.Edges {
			if e.Kind == inspect.Branch && e.From == "orders/store" && e.To == "spare/idle" && *e.Rate > 0 {
				return nil
			}
		}
		return fmt.Errorf("the branch has no rate in %+v", flow)
	})
	for path, want := range map[string][4]int64{route.APIRoot: {5, 2, 1, 1}, route.APIRoot + "/channels/spare": {1, 1}, apiStore: {4, 1, 1, 1}} {
		enginetest.Eventually(t, func() error {
			var got [4]int64
			for _, p := range decode[seriesJSON](t, s.check(scenario{request: "GET " + path + "/series?period=week", status: 200})).Samples {
				got = [4]int64{got[0] + p.Received, got[1] + p.Processed, got[2] + p.Filtered, got[3] + p.Errored}
			}
			if got != want {
				return fmt.Errorf("%s counts %v, want %v", path, got, want)
			}
			return nil
		})
	}
	d := decode[diagnosisJSON](t, s.check(scenario{request: "GET " + apiStore + "/diagnosis", status: 200}))
	if d.Owner != "node-1" || d.Messages != 4 || d.EstimatedBytes < 1000 || d.EstimatedBytes > 10_000 || d.CacheHits+d.CacheMisses != 4 ||
		d.Tables[0].Bytes == 0 {
		t.Errorf("the diagnosis is %+v", d)
	}

	s.enqueue("", "outage")
	s.awaitText("/api/v1/channels", `"waiting_since"`)
	s.checkAll([]scenario{
		{request: "GET " + apiStore, status: 200, has: parts(`"oldest_waiting_at":"2`, `"oldest_waiting_seconds"`)},
		{request: "GET /api/v1/channels?order=trouble", status: 200, has: parts(`"name":"orders"`, `"stuck_queues":1`, `"errors":1`, `"name":"spare"`)},
		{request: "GET /api/v1/channels?order=size", status: 400, has: parts("use trouble")},
		{request: "GET /api/v1/series", status: 200, has: parts(`"period":"minutes"`)},
		{request: "GET /api/v1/series?period=year", status: 400, has: parts("year", "day or week")},
		{request: "GET /api/v1/channels/absent/series", status: 404},
		{request: "GET /", status: 200, lacks: parts("<i>", "NaN"),
			has: parts("1 of 2 needs", `href="/channels/orders"`, "oldest waiting", "#icon-branch", "to spare/idle", "Throughput",
				`href="/channels/spare"`, "&lt;i&gt;spare", "<polyline")},
		{request: "GET /channels/spare?period=hour", status: 200, has: parts(`aria-current="true">1 hour`, "Throughput", `d="M`)},
		{request: "GET /flow", status: 200, has: parts(`class="arrow branch`, "spare/idle"), lacks: parts("ZgotmplZ")},
		{request: "GET " + store + "/charts?period=day", status: 200, has: parts("Throughput", `d="M`, "Backlog", "Latency", "slowest"),
			lacks: parts("NaN")},
		{request: "GET " + store + "/diagnosis", status: 200, has: parts("node-1", "An estimate for 5 messages", "Dead rows")},
	})
}
