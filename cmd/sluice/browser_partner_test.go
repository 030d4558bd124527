//go:build browser

package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestBrowserShowsAFailingPartnerAndErrorsItsMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/orders" && strings.Contains(string(body), "bad") {
			http.Error(w, "no such customer", http.StatusInternalServerError)
		}
	}))
	t.Cleanup(partner.Close)
	b := attach(t, serve(t, `
name: orders
devices:
  - {name: store, type: queue, alerts: [{when: unhealthy_device}]}
  - {name: erp, type: http-send, url: "`+partner.URL+`/orders", retry: {attempts: 1, give_up_after: 24h}}
`, "--database-url", pgtest.URL(t)))
	b.open("/sign-in")
	b.press("Use the server")
	b.fill("[name=token]", token+"\r")
	b.see("main", "orders")

	var first, second struct{ ID string }
	b.call(http.MethodPost, store+"/messages", `{"customer": "bad"}`, &first)
	b.call(http.MethodPost, store+"/messages", `{"customer": "bad too"}`, &second)
	const doubt = "The partner has been failing since .* The message or the partner may be at fault"
	b.see("#alerts", doubt)
	b.see("#channel-orders", doubt)
	b.see("h1 + p", "1 of 1 needs attention")
	b.picture("partner-overview")
	b.open("/flow")
	b.see("#channel-orders", "orders is unhealthy")
	b.picture("partner-flow")
	b.open("/channels/orders")
	b.see("#notices", doubt)
	b.picture("partner-channel")
	b.open("/messages/" + second.ID)
	b.see("#notices", "tried ahead of its turn, and keeps its place")
	b.picture("partner-probe")
	b.open("/messages/" + first.ID)
	b.see("#notices", "Later messages are tried to find out")
	b.picture("partner-message")

	b.open("/channels/orders/queues/store")
	b.see("#waiting", "Message "+first.ID+" is retrying")
	b.picture("partner-queue")
	b.press("Error…")
	b.see("#error-"+first.ID, "The messages behind it continue")
	b.picture("partner-error-dialog")
	b.fill("#error-"+first.ID+" [name=note]", "unknown customer\r")
	b.see("#waiting", "Message "+second.ID+" is retrying.*The next message will show which")
	b.open("/messages/" + first.ID)
	b.see("#notices", "errored by admin after: .*500")
	b.see(".timeline", "unknown customer")
	b.picture("partner-errored")
}
