package web

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/apitype"
)

// restart starts a node with other channels on the same database.
func (s *site) restart(channels ...string) {
	s.t.Helper()
	s.node.Stop()
	setup := s.node.Setup
	setup.Channels = channels
	s.node = enginetest.Start(s.t, setup)
	s.Server = New(s.node.Node, Options{Token: testToken, Log: slog.New(slog.NewTextHandler(s.t.Output(), nil))})
}

func TestAnOrphanedQueueCanBeReadAndMoved(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: restarts the node and requests every route of a queue")
	}
	t.Parallel()
	s := newSite(t)
	ids := s.seed()
	s.restart(strings.Replace(ordersChannel, "name: orders", "name: sales", 1))
	s.checkAll([]scenario{
		{request: "GET /channels/sales", status: 200, has: parts("stopped", "say so with renamed_from")},
		{request: "POST /api/v1/channels/sales/start", body: "{}", status: 200},
	})
	s.acceptsAll.Store(true)
	err := chi.Walk(s.router, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if !strings.Contains(pattern, queuePattern) && !strings.Contains(pattern, "/messages/") {
			return nil
		}
		request := fillPattern(method+" "+pattern, ids.delayed)
		if w := s.do(request, nil, headers{"Authorization": "Bearer " + testToken}); w.Code >= 500 {
			t.Errorf("%s gives %d: %.300s", request, w.Code, w.Body)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("2 stranded messages", "orders/store", "Move…"), lacks: parts("Nothing needs attention")},
		{request: "GET /stranded", status: 200, has: parts("1 waiting and 1 errored", "orders/store")},
		{request: "GET /api/v1/stranded", status: 200, has: parts(`"orders"`, `"store"`, "move them to another queue")},
		{request: "GET /channels/orders", status: 303, wantHeaders: headers{"Location": "/stranded"}},
		{request: "GET " + store, status: 200, has: parts("queue gone", "in no channel file", "A-2"), lacks: parts("Send a message", "/settings")},
		{request: "GET " + store + "?state=delayed", status: 200, has: parts(`value="move"`, `value="purge"`), lacks: parts(`value="requeue"`)},
		{request: "GET " + store + "/errors", status: 200, has: parts("the partner said no")},
		{request: "GET " + apiStore + "/messages?field.order_id=A-2", status: 200, has: parts("A-2"), lacks: parts("A-1")},
		{request: "GET " + apiStore + "/export?format=csv", status: 200, has: parts("order_id", "A-2")},
		{request: "GET " + apiStore + "/export?format=jsonl", status: 200, has: parts("A-2")},
		{request: "GET " + apiStore + "/settings", status: 404, has: parts("has no settings")},
		{request: "POST " + apiStore + "/messages", body: "x", status: 404, has: parts("takes nothing in")},
		{request: "GET /api/v1/search?q=A-2", status: 200, has: parts("orders")},
		{request: "GET /messages/" + ids.delayed, status: 200, has: parts("Move to a queue…", "Put the queue back"), lacks: parts("Retry now")},
		{request: "GET " + store + "/actions?action=move&filter=", status: 200, has: parts("Move 2 messages?", "every waiting or errored", "sales/store")},
		{request: "POST " + apiStore + "/actions", body: `{"action":"move","filter":{}}`, status: 400, has: parts("which queue to move to")},
		{request: "POST " + apiStore + "/actions", body: `{"action":"move","filter":{},"to":"sales/store"}`, status: 202},
	})
	enginetest.AwaitCounts(t, s.node.MustQueue(t, "sales", "store"), counts{Processed: 2})
	s.checkAll([]scenario{
		{request: "GET /messages/" + ids.errored, status: 200, has: parts("moved", "to sales/store by admin")},
		{request: "GET /", status: 200, has: parts("Nothing needs attention", "orders/store"), lacks: parts("Move…")},
	})
}

func TestAMessageShowsItsVersionAndARemovedDevice(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	s := newSite(t)
	id := s.seed().errored
	version := decode[apitype.Channel](t, s.check(scenario{request: "GET /api/v1/channels/orders", status: 200})).Version
	s.checkAll([]scenario{
		{request: "GET /channels/orders", status: 200, has: parts(`version <span class="mono">` + version)},
		{request: "GET /messages/" + id, status: 200, has: parts("Requeue from partner", version), lacks: parts("not the loaded version")},
	})
	s.restart(strings.Replace(ordersChannel, "name: partner", "name: erp", 1))
	s.check(scenario{request: "POST /api/v1/channels/orders/start", body: "{}", status: 200})
	s.checkAll([]scenario{
		{request: "GET /messages/" + id, status: 200,
			has:   parts("Continue at the next device</button>", "cannot resume there", version, "not the loaded version"),
			lacks: parts("Requeue from partner")},
		{request: "GET /stranded", status: 200,
			has: parts("device gone", "They resume at partner", "from=next&amp;filter=state%3derrored%26device%3dpartner")},
		{request: "GET " + store + "/actions?action=requeue&from=next&filter=state%3derrored%26device%3dpartner", status: 200,
			has: parts("Requeue 1 message", `value="next"`)},
		{request: "GET " + store + "/actions?action=requeue&id=" + id, status: 200, has: parts("Continue at the next device")},
	})
	m := decode[messageJSON](t, s.check(scenario{request: "GET /api/v1/messages/" + id, status: 200}))
	if !m.DeviceGone || version == "" || m.History[0].Version != version || m.LoadedVersion == version {
		t.Errorf("the message is %+v", m)
	}
}
