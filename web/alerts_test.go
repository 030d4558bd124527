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
