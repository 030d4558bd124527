package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestOpenAlertsAndFailingDestinationsAreShown(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	gone := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(gone.Close)
	s := newSiteWith(t, spareChannel, strings.Replace(ordersChannel, "type: queue,",
		"type: queue, alerts: [{when: open_errors}], notify: [{webhook: '"+gone.URL+"/hush-hush'}],", 1))
	s.enqueue("", `"refuse"`)
	s.awaitText(route.APIRoot+"/alerts", "404 Not Found")
	shown := parts("1 message is errored.", "1 notice for", "the webhook answered 404")
	secret := parts("hush-hush")
	s.checkAll([]scenario{
		{request: "GET " + route.APIRoot + "/alerts", status: 200,
			has: parts("open_errors", "1 message is errored.", "failing_destinations", "webhook"), lacks: secret},
		{request: "GET /", status: 200, has: shown, lacks: secret},
		{request: "GET " + store + "/settings", status: 200, has: shown, lacks: secret},
		{request: "GET /metrics", status: 200, lacks: secret, has: parts(
			`sluice_alert_notices_stuck{channel="orders",destination="webhook",queue="store"} 1`,
			`sluice_alert_open{alert="open_errors",channel="orders",queue="store"} 1`)},
		{request: "GET /channels/orders", status: 200, lacks: secret},
		{request: "GET /channels/spare/queues/idle", status: 200, lacks: shown},
	})
}

func TestAChannelWithAnAlertNeedsAttention(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for an alert to open and clear")
	}
	t.Parallel()
	s := newSiteWith(t, spareChannel, strings.Replace(ordersChannel, "type: queue,", "type: queue, alerts: [{when: nothing_received, for: 1s}],", 1))
	s.awaitText(route.APIRoot+"/alerts", "Nothing has been received")
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("1 of 2 needs attention", `<section id="channel-orders"`, "Running well", "channel-spare")},
		{request: "GET /channels/orders", status: 200, has: parts("orders/store", "Nothing has been received")},
		{request: "GET /channels/spare", status: 200, lacks: parts("Nothing has been received")},
	})

	s.node.Rewrite(spareChannel, ordersChannel)
	s.check(scenario{request: "POST " + route.APIRoot + "/reload", body: "{}", status: 200})
	s.awaitText(route.APIRoot+"/events", "alert.cleared")
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("Nothing needs attention")},
		{request: "GET " + route.APIRoot + "/events?kind=alert.cleared", headers: s.as(auth.Viewer), status: 200, has: parts(`"ending":"removed"`)},
	})
}
