package web

import (
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestARefusedReloadShowsUntilTheNodeReloadsOrRestarts(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	const api, reload = route.APIRoot + "/nodes", "POST " + route.APIRoot + "/reload"
	s := newSite(t)
	setup := s.node.Setup
	setup.Options.Node = "node-2"
	other := enginetest.Start(t, setup)
	bad := ordersChannel + "- {name: odd, type: <b>}\n"
	s.node.Rewrite(bad)
	s.check(scenario{request: reload, body: "{}", status: 422})
	s.awaitText(api, `"refused_reloads":[{"node":"node-1"`)
	shown := parts("Reload refused", "The node node-1 still runs", "channel-0.yaml:9:", "&lt;b&gt;")
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: shown, lacks: parts("Nothing needs attention", "The nodes need attention", "node-2")},
		{request: "GET /nodes", status: 200, has: shown},
		{request: "GET /", headers: s.as(auth.Viewer), status: 200, has: parts("Reload refused"), lacks: parts("channel-0.yaml")},
		{request: "GET " + api, headers: s.as(auth.Viewer), status: 200, lacks: parts("channel-0.yaml")},
	})

	other.Rewrite(bad)
	if _, err := other.Reload(t.Context()); err == nil {
		t.Fatal("the other node has loaded a bad file")
	}
	s.node.Rewrite(spareChannel, ordersChannel)
	s.check(scenario{request: reload, body: "{}", status: 200})
	s.awaitText(api, `"refused_reloads":[{"node":"node-2"`)

	other.Stop()
	enginetest.Start(t, setup)
	s.awaitText(api, `"name":"node-2"`)
	s.awaitText(api, `"refused_reloads":[]`)
}
