package web

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

const clockChannel = "name: clock\ndevices:\n- {name: tick, type: timer, cron: '@yearly'}\n- {name: ticks, type: queue}\n"

func TestTheNodesShowWhatTheyOwnAndWhereTheyDiffer(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	const api = route.APIRoot + "/nodes"
	s := newSiteWith(t, clockChannel, ordersChannel)
	s.awaitText(api, `"unowned_queues":[]`)
	s.checkAll([]scenario{
		{request: "GET " + api, headers: s.as(auth.Viewer), status: 200, has: parts(`"name":"node-1"`, `"answering":true`, `"channels":{"clock":"`,
			`"queues":[{"channel":"clock","name":"ticks"},{"channel":"orders","name":"store"}]`,
			`"singleton_sources":[{"channel":"clock","name":"tick","type":"timer","halted":false}]`,
			`"differences":{"channels":[],"builds":[],"shared_names":[]}`)},
		{request: "GET /nodes", status: 200, has: parts("One node is running", "node-1", ">this node<", `href="`+store+`"`, "clock/tick<"),
			lacks: parts("notice delayed")},
		{request: "GET /", status: 200, has: parts(`href="/nodes"`, "Nothing needs attention")},
		{request: "POST " + route.APIRoot + "/channels/clock/source/pause", body: "{}", status: 200},
		{request: "GET " + api, status: 200, has: parts(`"halted":true`)},
	})

	setup := s.node.Setup
	setup.Options.Node = "<b>"
	setup.Options.Build = "v2"
	setup.Channels = []string{spareChannel, strings.Replace(ordersChannel, "Orders go", "Orders now go", 1)}
	other := enginetest.Start(t, setup)
	s.awaitText(api, `{"channel":"spare","name":"idle"}`)
	s.awaitText(api, `"unowned_queues":[]`)
	s.checkAll([]scenario{
		{request: "GET " + api, status: 200, has: parts(`"differences"`, `"name":"clock"`, `"nodes":["node-1"]`, `"name":"orders"`, `"missing_on":[]`,
			`"name":"spare"`, `"missing_on":["node-1"]`, `"builds":[`, `"version":"v2"`, `"shared_names":[]`)},
		{request: "GET /nodes", status: 200, lacks: parts(`href="/channels/spare`), has: parts("clock is not on every node", "missing on &lt;b&gt;",
			"orders differs between nodes", "spare is not on every node", "different builds", "spare/idle")},
		{request: "GET /", status: 200, has: parts("3 channels are not the same", "different builds"), lacks: parts("Nothing needs attention")},
	})

	other.Stop()
	enginetest.Start(t, s.node.Setup)
	s.awaitText(api, `"differences":{"channels":[],"builds":[],"shared_names":["node-1"]}`)
	s.check(scenario{request: "GET /nodes", status: 200, has: parts("Several nodes are named node-1")})
}
