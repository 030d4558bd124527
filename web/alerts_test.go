package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOpenAlertsAndFailingDestinationsAreShown(t *testing.T) {
	t.Parallel()
	gone := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(gone.Close)
	s := newSiteWith(t, spareChannel, strings.Replace(ordersChannel, "type: queue,",
		"type: queue, alerts: [{when: open_errors}], notify: [{webhook: '"+gone.URL+"/hush-hush'}],", 1))
	s.enqueue("", `"refuse"`)
	s.awaitText(apiRoot+"/alerts", "404 Not Found")
	shown, secret := parts("1 message is errored.", "1 notice for", "the webhook answered 404"), parts("hush-hush")
	s.playAll([]scenario{
		{request: "GET " + apiRoot + "/alerts", status: 200, has: parts("open_errors", "1 message is errored.", "failing_destinations", "webhook"), lacks: secret},
		{request: "GET /", status: 200, has: shown, lacks: secret},
		{request: "GET " + store + "/settings", status: 200, has: shown, lacks: secret},
		{request: "GET /metrics", status: 200, lacks: secret, has: parts(
			`sluice_alert_notices_stuck{channel="orders",destination="webhook",queue="store"} 1`, `sluice_alert_open{alert="open_errors",channel="orders",queue="store"} 1`)},
		{request: "GET /channels/orders", status: 200, lacks: secret},
		{request: "GET /channels/spare/queues/idle", status: 200, lacks: shown},
	})
}

func TestAChannelWithAnAlertNeedsAttention(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, spareChannel, strings.Replace(ordersChannel, "type: queue,", "type: queue, alerts: [{when: nothing_received, for: 1s}],", 1))
	s.awaitText(apiRoot+"/alerts", "Nothing has been received")
	s.playAll([]scenario{
		{request: "GET /", status: 200, has: parts("1 of 2 needs attention", `<section id="channel-orders"`, "Running well", "channel-spare")},
		{request: "GET /channels/orders", status: 200, has: parts("orders/store", "Nothing has been received")},
		{request: "GET /channels/spare", status: 200, lacks: parts("Nothing has been received")},
	})

	s.node.Rewrite(spareChannel, ordersChannel)
	s.play(scenario{request: "POST " + apiRoot + "/reload", body: "{}", status: 200})
	s.awaitText(apiRoot+"/events", "alert.cleared")
	s.playAll([]scenario{
		{request: "GET /", status: 200, has: parts("Nothing needs attention")},
		{request: "GET " + apiRoot + "/events?kind=alert.cleared", headers: s.as(viewer), status: 200, has: parts(`"ending":"removed"`)},
	})
}
