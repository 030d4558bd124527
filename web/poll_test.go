package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestAPollingSourceIsShownAndOperatedFromAnyNode(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.Header().Set("Retry-After", "3600")
			http.Error(w, "<i>closed</i> for "+r.URL.RawQuery, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, `{"data": [{"id": 1}], "next": "<b>hunter2"}`)
	}))
	t.Cleanup(partner.Close)
	s := newSiteWith(t, ordersChannel, fmt.Sprintf(`
name: tickets
devices:
- {name: api, type: http-poll, url: '%s/t?key=${secret:SECRET}&after={{ $cursor // "" }}', items: .data, id: .id, cursor: .next, every: 1h}
- {name: store, type: queue}
`, partner.URL))
	const page, api = "/channels/tickets", route.APIRoot + "/channels/tickets"
	s.awaitText(api, `"found":1`)

	// A second node serves the console. The source runs on one of the two.
	setup := s.node.Setup
	setup.Options.Node = "node-2"
	s.Server = New(enginetest.Start(t, setup).Node, Options{Token: testToken, Log: setup.Options.Log})
	s.awaitText(api, `"next_poll_at"`)
	s.checkAll([]scenario{
		{request: "GET " + page, status: 200, has: parts("Polling", "&lt;b&gt;[redacted]"), lacks: parts("hunter2", "<b>[")},
		{request: "GET " + page, headers: s.as(auth.Viewer), status: 200, has: parts("Last poll"), lacks: parts("&lt;b&gt;", "Poll now", "Reset")},
		{request: "GET " + api, headers: s.as(auth.Viewer), status: 200, has: parts(`"last_poll_at"`), lacks: parts(`"cursor":`)},
		{request: "POST " + api + "/source/reset", body: `{}`, status: 400, has: parts("give cursor")},
		{request: "POST " + api + "/source/reset", body: `{"cursor": "<b>[redacted]"}`, status: 400, has: parts("in place of a secret")},
		{request: "POST " + route.APIRoot + "/channels/orders/source/poll", status: 404, has: parts("no source that polls")},
	})

	down.Store(true)
	s.checkAll([]scenario{{request: "POST " + page + "/source/poll", status: 303}})
	s.awaitText(api, `"failing_since"`)
	s.checkAll([]scenario{
		{request: "GET " + api, status: 200, has: parts(`"state":"unhealthy"`, "503 Service Unavailable"), lacks: parts("hunter2")},
		{request: "GET " + page, status: 200, has: parts("failed", "&lt;i&gt;closed"), lacks: parts("hunter2", "<i>closed")},
		{request: "GET " + page, headers: s.as(auth.Viewer), status: 200, has: parts("shown to operators"), lacks: parts("closed&lt;")},
		{request: "POST " + api + "/source/reset", body: `{"cursor": " 17 "}`, status: 200, has: parts(`"cursor":"17"`)},
		{request: "GET " + route.APIRoot + "/audit", status: 200, has: parts("reset a cursor", `to \"17\"; what the queue still remembers is not delivered again`), lacks: parts("hunter2")},
		{request: "POST " + api + "/source/pause", body: `{}`, status: 200, has: parts(`"node":""`), lacks: parts("failing_since")},
		{request: "POST " + api + "/source/poll", status: 409, has: parts("paused or stopped")},
		{request: "POST " + page + "/source/reset", body: "cursor=", status: 303},
		{request: "GET " + page, status: 200, has: parts("not running", "at the start"), lacks: parts("Poll now")},
	})
}
