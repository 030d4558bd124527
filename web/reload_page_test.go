package web

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/problem"
	"github.com/sluice-engine/sluice/web/route"
)

// fromAnotherNode changes the part of a plan that names its node.
func fromAnotherNode(plan string) string {
	all := strings.Split(plan, "-")
	all[1] = "other"
	return strings.Join(all, "-")
}

func TestTheConsolePreviewsAReloadAndThenMakesIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	const preview, submit = "GET /nodes/reload", "POST /nodes/reload"
	s := newSite(t)
	form := headers{"Content-Type": "application/x-www-form-urlencoded"}
	plan := func() string {
		page := s.do(preview, nil, headers{"Authorization": "Bearer " + testToken}).Body.String()
		return "plan=" + regexp.MustCompile(`name="plan" value="([^"]+)"`).FindStringSubmatch(page)[1]
	}
	first := plan()
	s.checkAll([]scenario{
		{request: "GET /nodes", status: 200, has: parts("Reload this node")},
		{request: "GET /nodes", headers: s.as(auth.Operator), status: 200, lacks: parts("Reload this node")},
		{request: preview, status: 200, has: parts("Reload node-1?", "already runs", "2 channels"), lacks: parts("all_nodes")},
	})

	s.node.Rewrite(ordersChannel + "- {name: odd, type: <b>}\n")
	mistake := parts("node-1 cannot reload", "channel-0.yaml:9:", "&lt;b&gt;", "Check again")
	s.checkAll([]scenario{
		{request: preview, status: 422, has: mistake},
		{request: submit, body: first, headers: form, status: 422, has: mistake},
	})

	files := []string{clockChannel, strings.Replace(ordersChannel, "Orders go", "Orders now go", 1)}
	s.node.Rewrite(files...)
	setup := s.node.Setup
	setup.Options.Node = "node-2"
	enginetest.Start(t, setup).Rewrite(files...)
	s.awaitText("/nodes", "2 nodes")
	changes := parts(">added<", ">clock<", ">changed<", ">orders<", ">removed<", ">spare<")
	s.checkAll([]scenario{
		{request: preview, status: 200, has: append(changes, "Reload the other node too")},
		{request: submit, body: "", headers: form, status: 400, has: parts("no plan from a preview")},
		{request: submit, body: first, headers: form, status: 409, has: append(parts("This is a new preview"), changes...)},
		{request: submit, body: fromAnotherNode(plan()), headers: form, status: 409},
		{request: "GET /channels/clock", status: 404},
		{request: submit, body: plan(), headers: form, status: 200, has: append(parts("node-1 has reloaded"), changes...), lacks: parts("asked to reload")},
		{request: "GET /channels/clock", status: 200},
	})
	s.awaitText("/nodes", "orders differs between nodes")

	// The other node would remove a channel, which this preview does not show.
	s.check(scenario{request: submit, body: fromAnotherNode(plan()) + "&all_nodes=yes", headers: form, status: 200,
		has: parts("One other node was asked")})
	s.awaitText("/nodes", "in a way that the preview did not show")
	s.check(scenario{request: "POST " + route.APIRoot + "/reload", body: `{"all_nodes": true}`, status: 200})
	s.awaitText("/nodes", "run the same channels")

	s.check(scenario{request: "POST " + apiStore + "/pause", body: "{}", status: 200})
	s.node.Rewrite(clockChannel)
	s.checkAll([]scenario{
		{request: "POST " + route.APIRoot + "/reload", body: `{"all_nodes": true}`, status: 409,
			has: parts(`"risks":["the pause of the queue orders/store`)},
		{request: submit, body: plan() + "&all_nodes=yes&force=yes", headers: form, status: 409, has: parts("Accept this risk", "checked")},
	})
	s.node.Rewrite(strings.Replace(files[1], "name: store", "name: inbox", 1))
	s.checkAll([]scenario{
		{request: submit, body: plan(), headers: form, status: 409, has: parts("Accept this risk")},
		{request: submit, body: plan() + "&force=yes", headers: form, status: 200, has: parts("node-1 has reloaded")},
	})
	s.check(scenario{request: "GET " + route.APIRoot + "/audit?action=reload", status: 200, has: parts(`"outcome":"done"`, `"outcome":"refused"`)})
}

func TestAPageToleratesAReloadBetweenItsReads(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	spare, err := s.node.Channel(t.Context(), "spare")
	if err != nil {
		t.Fatal(err)
	}
	for name, orders := range map[string]string{
		"renamed":      strings.Replace(ordersChannel, "name: store", "name: inbox", 1),
		"not a queue":  strings.NewReplacer("name: store", "name: inbox", "name: shape", "name: store").Replace(ordersChannel),
		"channel gone": strings.Replace(ordersChannel, "name: orders", "name: sales", 1),
	} {
		s.node.Rewrite(orders)
		if _, err := s.node.Reload(t.Context()); err != nil {
			t.Fatal(err)
		}
		_, err := s.headOf(httptest.NewRequest(http.MethodGet, store, nil), s.q, "")
		if p, _ := problem.From(err); p.Status != http.StatusNotFound {
			t.Errorf("%s: the head of a queue that has just gone gave %v", name, err)
		}
	}
	trends, err := s.node.Trends(t.Context())
	if row := newChannelRow(spare, trends["spare"]); err != nil || row.Rate != "0/s" {
		t.Errorf("a channel that has just gone has the rate %q (%v)", row.Rate, err)
	}
}
