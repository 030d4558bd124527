package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestASourceThatRefusesEveryRequestNeedsAttention(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	unused := httptest.NewServer(nil)
	unused.Close()
	address := unused.Listener.Addr().String()
	s := newSiteWith(t, spareChannel, `
name: orders
devices:
- {name: in, type: http-listen, listen: "`+address+`", path: /orders, token: "${secret:SECRET}"}
- {name: store, type: queue}
`)
	post := func(token string) {
		enginetest.Eventually(t, func() error {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/orders", strings.NewReader("{}"))
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			return response.Body.Close()
		})
	}
	for range 3 {
		post("expired")
	}
	const cause = "The source in has refused the last 3 messages (the token is missing or wrong)."
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("1 of 2 needs attention", `class="badge refusing"`, cause)},
		{request: "GET /flow", status: 200, has: parts(cause, `class="ends refusing"`)},
		{request: "GET " + store, status: 200, has: parts(cause)},
		{request: "GET /api/v1/channels/orders", status: 200, has: parts(`"state":"running"`, `"health":"refusing"`, cause)},
	})
	post("hunter2")
	s.check(scenario{request: "GET /", status: 200, has: parts("Nothing needs attention")})
}
