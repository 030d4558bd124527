package web

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs"
	sqsadmin "github.com/sluice-engine/sluice/devices/sqs/admin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
	"github.com/sluice-engine/sluice/web/route"
	websqs "github.com/sluice-engine/sluice/web/sqs"
)

func TestSQSIsBrowsedThroughADevice(t *testing.T) {
	sqstest.Setenv(t)
	server := sqstest.StartLocal(t)
	elsewhere := sqstest.StartLocal(t)
	t.Setenv("AWS_ENDPOINT_URL", elsewhere.URL)
	foreign := elsewhere.NamedQueue(t, "foreign", nil)
	dead := server.NamedQueue(t, "dead", nil)
	orders := server.NamedQueue(t, "orders", map[string]string{
		"RedrivePolicy": `{"deadLetterTargetArn": "arn:aws:sqs:us-east-1:000000000000:dead", "maxReceiveCount": 5}`,
	})
	server.Send(t, dead, "", "1", "2")
	s := &site{t: t, node: enginetest.Start(t, enginetest.Setup{
		Channels: []string{fmt.Sprintf(`
name: relay
devices:
- {name: store, type: queue}
- {name: out, type: sqs-send, queue: %q}
- {name: hidden, type: sqs-send, queue: orders, endpoint: "${secret:ENDPOINT}"}
`, orders)},
		Env:     map[string]string{"ENDPOINT": server.URL + "/"},
		Kinds:   []devices.Kind{sqs.SendKind()},
		Options: engine.Options{Log: slog.New(slog.DiscardHandler)},
	})}
	s.Server = New(s.node.Node, Options{Token: testToken})

	const device = route.APIRoot + "/channels/relay/devices/"
	const queues = device + "out/sqs/queues"
	s.checkAll([]scenario{
		{request: "GET " + queues + "?limit=1", status: 200, has: parts(`"name":"dead"`, `"visible":2`, `"encryption":"none"`, `"next_cursor":"dead"`),
			lacks: parts("orders")},
		{request: "GET " + queues + "?cursor=dead", status: 200,
			has: parts(`"name":"orders"`, `"redrive_policy":{"queue":"dead"`, `"max_receives":5`, `"next_cursor":""`)},
		{request: "GET " + queues + "?prefix=none", status: 200, has: parts(`"queues":[]`)},
		{request: "GET " + queues + "/dead", status: 200, has: parts(`"type":"standard"`, `"dead_letter_sources":["orders"]`)},
		{request: "GET " + queues + "/dead/redrives", status: 200, has: parts(`"redrives":[]`)},
		{request: "GET /sqs", status: 200, has: parts("/sqs/relay/out/dead", "dead letters", "after 5 receives")},
		{request: "GET /sqs?prefix=%3Cb%3Ex", status: 200, has: parts("cannot be listed", "&lt;b&gt;x"), lacks: parts("<b>x")},
		{request: "GET /sqs/relay/hidden/dead", status: 200, has: parts("Redrive…", "[redacted]"), lacks: parts(server.URL)},
		{request: "POST /sqs/relay/out/dead/redrive", body: "rate=fast", status: 400, has: parts("whole number")},
		{request: "POST /sqs/relay/out/dead/redrive", body: "to=ordres", status: 404, has: parts(`id="redrive"`, `id="problem"`, `value="ordres"`)},
		{request: "POST " + queues + "/dead/redrives", body: `{"to": "orders", "rate": 10}`, status: 202,
			has:         parts(`"state":"completed","moved":2,"total":2,"to":"orders"`),
			wantHeaders: headers{"Location": queues + "/dead/redrives"}},
		{request: "POST /sqs/relay/out/dead/redrive", status: 409, has: parts("no redrive was started", "<main", `id="attributes"`)},
		{request: "GET " + queues + "/dead/redrives", status: 200, has: parts(`"moved":2`), lacks: parts(`"moved":0`)},
		{request: "POST " + queues + "/orders/messages", body: `{"body": "x", "delay": "1m", "attributes": {"a": "7", "n": 7}}`, status: 201,
			has: parts(`"message_id"`)},
		{request: "GET " + queues + "/orders", status: 200, has: parts(`"visible":2,"in_flight":0,"delayed":1`)},

		{request: "POST " + queues + "/orders/messages", body: `{"body": "x", "attributes": {"a": null}}`, status: 400,
			has: parts("neither a string nor a number")},
		{request: "POST " + queues + "/orders/messages", body: `{"body": "x", "delay": "soon"}`, status: 400, has: parts("delay")},
		{request: "POST " + queues + "/orders/messages", status: 400, has: parts("empty")},
		{request: "POST " + queues + "/dead/redrives", body: `{"rate": "fast"}`, status: 400, has: parts("a whole number")},
		{request: "GET " + queues + "?limit=1001", status: 400},
		{request: "GET " + queues + "/foreign", status: 404, has: parts("does not exist")},
		{request: "GET " + device + "store/sqs/queues", status: 404, has: parts("not an SQS device")},
		{request: "GET " + device + "none/sqs/queues", status: 404, has: parts("no device")},
		{request: "GET " + route.APIRoot + "/channels/none/devices/out/sqs/queues", status: 404, has: parts("no channel")},

		// The caller cannot say where SQS is, nor learn it where that is a secret.
		{request: "GET " + queues + "?endpoint=" + elsewhere.URL, status: 400},
		{request: "GET " + queues + "/" + url.PathEscape(foreign), status: 400, has: parts("not a queue's name")},
		{request: "POST " + queues + "/dead/redrives", body: `{"to": "` + foreign + `"}`, status: 400, has: parts("not a queue's name")},
		{request: "POST " + queues + "/orders/messages", body: `{"body": "x", "endpoint": "` + elsewhere.URL + `"}`, status: 400},
		{request: "GET " + device + "hidden/sqs/queues", status: 200, has: parts("[redacted]"), lacks: parts(server.URL)},
		{request: "GET " + device + "hidden/sqs/queues/none", status: 404, has: parts("[redacted]"), lacks: parts(server.URL)},
	})

	// The local server ends a redrive at once, so one under way is rendered from sample data.
	w := httptest.NewRecorder()
	running := websqs.QueuePage{QueueInfo: sqsadmin.QueueInfo{Details: &sqsadmin.Details{}},
		Moves: []sqsadmin.Move{{State: sqsadmin.MoveRunning, Moved: 3, Total: new(int64(8))}}}
	if err := s.render(w, httptest.NewRequest("GET", "/sqs", nil), 200, "sqs-queue", running); err != nil ||
		!strings.Contains(w.Body.String(), `value="3" max="8"`) {
		t.Errorf("a redrive under way has no progress (%v):\n%s", err, w.Body)
	}

	sent := decode[object](t, s.check(scenario{request: "POST " + queues + "/orders/messages", body: `{"body": "y"}`, status: 201}))
	s.wantAudit("message="+strings.ToUpper(fmt.Sprint(sent["message_id"])), "admin send to SQS done")
}
