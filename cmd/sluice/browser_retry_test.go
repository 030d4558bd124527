//go:build browser

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// Each page is open while another attempt is made, so its button has to count that one too.
func TestBrowserRetriesNowOnAPageThatStaysOpen(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	t.Cleanup(partner.Close)
	b := attach(t, serve(t, `
name: orders
devices:
  - {name: store, type: queue}
  - {name: erp, type: http-send, url: "`+partner.URL+`", retry: {attempts: 9, initial: 1h, max: 1h}}
`, "--database-url", pgtest.URL(t)))
	b.open("/sign-in")
	b.press("Use the server")
	b.fill("[name=token]", token+"\r")
	b.see("main", "orders")

	var sent struct{ ID string }
	b.call(http.MethodPost, store+"/messages", "{}", &sent)
	attempts := 1
	await := func(more int) {
		attempts += more
		b.see("#notices", fmt.Sprintf("after attempt %d ", attempts))
	}
	for _, page := range []string{"/messages/" + sent.ID, "/channels/orders/queues/store"} {
		b.open(page)
		await(0)
		b.call(http.MethodPost, "/api/v1/messages/"+sent.ID+"/retry", "{}", nil)
		await(1)
		b.press("Retry now")
		await(1)
	}
}
