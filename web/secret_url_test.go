package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/web/auth"
)

func TestAViewerSeesOnlyTheHostOfAURL(t *testing.T) {
	t.Parallel()
	const token = "Xq7Lm2Vb9Zr4Tn8Kc1Wd5Hy3"
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "cannot post to "+r.URL.Path, http.StatusUnprocessableEntity)
	}))
	defer partner.Close()
	s := newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue}
- {name: slack, type: http-send, url: "${SLACK_WEBHOOK_URL:-`+partner.URL+`/services/T01/B02/`+token+`}"}
- {name: plain, type: http-send, url: "`+partner.URL+`/private/{{ .id }}?code=1"}
`)
	id := s.enqueue("", "{}")
	s.await(counts{Errored: 1})
	host := strings.TrimPrefix(partner.URL, "http://")
	for _, path := range []string{
		"/", "/flow", "/events", "/channels/orders", store, store + "/errors", store + "/settings", "/messages/" + id,
		"/api/v1/channels", "/api/v1/channels/orders", "/api/v1/flow", "/api/v1/events", "/api/v1/alerts", "/api/v1/messages/" + id,
	} {
		s.check(scenario{request: "GET " + path, headers: s.as(auth.Viewer), status: 200, lacks: parts(token, "/services", "/private")})
		s.check(scenario{request: "GET " + path, status: 200, lacks: parts(token)})
	}
	s.check(scenario{request: "GET /api/v1/channels/orders", headers: s.as(auth.Viewer), status: 200, has: parts(`"POST http://` + host + `"`)})
	s.check(scenario{request: "GET /api/v1/channels/orders", status: 200, has: parts(host+"/[redacted]", host+"/private/")})
}
