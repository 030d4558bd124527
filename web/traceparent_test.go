package web

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	callersTrace  = "5ce0e9a56015fec5aadfa328ae398115"
	callersParent = "00-" + callersTrace + "-ab54a98ceb1f0ad2-00"
)

func TestATraceparentGoesFromTheAPIToTheDestination(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: restarts the node and waits for a retry")
	}
	t.Parallel()
	var got sync.Map
	var api atomic.Pointer[Server]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, route.APIRoot) {
			if s := api.Load(); s != nil {
				s.ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return
		}
		body, _ := io.ReadAll(r.Body)
		if _, again := got.Swap(r.URL.Path+string(body), devices.TraceInHeader(r.Header.Values)); !again && r.URL.Path == "/plain" && string(body) == "2" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	node := enginetest.Start(t, enginetest.Setup{Kinds: builtin.Kinds(), Env: map[string]string{"URL": server.URL}, Channels: []string{`
name: orders
devices:
- {name: store, type: queue}
- {name: cut, type: split, by: lines}
- {name: parts, type: queue}
- {name: route, type: branch, routes: [{to: relay/out}]}`, `
name: relay
devices:
- {name: out, type: queue}
- {name: hub, type: remote-send, url: "${URL}", to: hub/in, token: the-token-of-the-hub}`, `
name: hub
devices:
- {name: in, type: queue, external_access: {token: the-token-of-the-hub}}
- {name: plain, type: http-send, url: "${URL}/plain"}
- {name: own, type: http-send, url: "${URL}/own", headers: {TRACEPARENT: mine}}
- {name: none, type: http-send, url: "${URL}/none", headers: {traceparent: ""}}`}})
	s := &site{t: t, Server: New(node.Node, Options{Token: testToken})}
	s.checkAll([]scenario{
		{request: "POST " + apiStore + "/pause", body: "{}", status: 200},
		{request: "POST " + apiStore + "/messages", body: "1\n2", headers: headers{"traceparent": callersParent, "tracestate": "a=1"}, status: 201},
		{request: "POST " + apiStore + "/send", body: `{"body":"3"}`, headers: headers{"traceparent": callersParent}, status: 201},
		{request: "POST " + apiStore + "/messages", body: "4", headers: headers{"traceparent": "junk", "tracestate": "a=1"}, status: 201},
	})
	node.Stop()
	node = enginetest.Start(t, node.Setup)
	s.Server = New(node.Node, Options{Token: testToken})
	api.Store(s.Server)
	s.check(scenario{request: "POST " + apiStore + "/resume", body: "{}", status: 200})
	enginetest.AwaitCounts(t, node.MustQueue(t, "hub", "in"), counts{Processed: 4})

	listed := decode[struct {
		Messages []struct {
			ID      string
			TraceID string `json:"trace_id"`
		}
	}](t, s.check(scenario{request: "GET " + apiStore + "/messages", status: 200})).Messages
	if listed[0].TraceID == callersTrace || listed[1].TraceID != callersTrace || listed[2].TraceID != callersTrace {
		t.Errorf("the messages are %v", listed)
	}
	s.check(scenario{request: "GET " + route.APIRoot + "/messages/" + listed[0].ID, status: 200, lacks: parts("traceparent", "tracestate")})
	for request, want := range map[string]devices.TraceContext{
		"/plain1": {Parent: callersParent, State: "a=1"}, "/plain2": {Parent: callersParent, State: "a=1"}, "/plain3": {Parent: callersParent},
		"/plain4": (&devices.Message{TraceID: listed[0].TraceID}).Trace(), "/own1": {Parent: "mine"}, "/none1": {},
	} {
		if sent, _ := got.Load(request); sent != want {
			t.Errorf("%s came with %q, want %q", request, sent, want)
		}
	}
}

func TestArrivalsThatShareATraceAreEachStoredOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: loses database replies, and waits for the retries")
	}
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	tap := enginetest.NewTap()
	node := enginetest.Start(t, enginetest.Setup{URL: proxy.URL, Kinds: []devices.Kind{tap.Kind()}, Channels: []string{
		"{name: orders, devices: [{name: in, type: tap}, {name: store, type: queue, disabled: true}]}",
	}})
	ids := map[string]bool{}
	for round := range 5 {
		messages := make([]*devices.Message, 100)
		for i := range messages {
			messages[i] = enginetest.Message("", "", "x")
			messages[i].JoinTrace(devices.TraceContext{Parent: callersParent})
		}
		if round > 0 {
			proxy.LoseNextReply()
		}
		for _, v := range tap.Emit(t.Context(), messages...) {
			if v.Err != nil || v.Duplicate || ids[v.ID] {
				t.Fatalf("round %d has the verdict %v", round, v)
			}
			ids[v.ID] = true
		}
	}
	proxy.CancelCuts()
	enginetest.AwaitCounts(t, node.MustQueue(t, "orders", "store"), counts{Queued: 500})
}
