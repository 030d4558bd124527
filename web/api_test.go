package web

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/route"
)

func TestAPIReads(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ids := s.seed()
	id := func(id string) string { return `"id":"` + id + `"` }
	list := "GET " + apiStore + "/messages"
	messages := "GET /api/v1/messages/"
	download := headers{"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff",
		"Content-Disposition": `attachment; filename="message-` + ids.errored + `-received"`}
	s.checkAll([]scenario{
		{request: "GET /readyz", status: 200},
		{request: "GET /api/v1/channels", status: 200, wantHeaders: headers{"Content-Type": "application/json"}, has: parts(
			`"name":"spare"`, `"fields":[]`, `"name":"orders"`, `"state":"running"`, `"role":"source"`, `"role":"queue"`,
			`"name":"partner"`, `"outcomes":{"cancel":0,"delay":1,"fail":1,"filter":1,"pass":1}`)},
		{request: "GET " + apiStore, status: 200, has: parts(`"fields":["order_id"]`,
			`"counts":{"delayed":1,"errored":1,"filtered":1,"processed":1,"queued":0,"shelved":0}`,
			`"paused":false,"waiting_reason":"Only delayed messages are waiting`, `"owner":"node-1"`)},
		{request: list + "?state=&q=&order=&limit=&cursor=", status: 200, lacks: parts("refuse", "null"),
			has: parts(id(ids.delayed), `"fields":{}`, id(ids.filtered), id(ids.errored), id(ids.processed), `"next_cursor":""`)},
		{request: list + "?order=oldest", status: 200, has: parts(id(ids.processed), id(ids.delayed))},
		{request: list + "?order=asc", status: 200, has: parts(id(ids.processed), id(ids.delayed))},
		{request: list + "?order=desc", status: 200, has: parts(id(ids.delayed), id(ids.processed))},
		{request: list + "?state=errored", status: 200, has: parts(id(ids.errored), `"key":"bob"`, `"device":"partner"`), lacks: parts(id(ids.processed))},
		{request: list + "?state=shelved", status: 200, has: parts(`"messages":[]`)},
		{request: list + "?field.order_id=A-3", status: 200, has: parts(id(ids.filtered)), lacks: parts(id(ids.errored))},
		{request: list + "?q=refuse", status: 200, has: parts(id(ids.errored)), lacks: parts(id(ids.filtered))},
		{request: messages + ids.errored, status: 200, lacks: parts("null"), has: parts(`"state":"errored"`, `"metadata":{}`, `"final":{"changed":true`,
			`"history":[`, `"attempt":1,"device":"shape","outcome":"pass"`, `"duration_ms":`, `"log":[]`,
			`"device":"partner","outcome":"fail","reason":"the partner said no to bob"`, `"text":"sending`,
			`"exchange":{"request":"POST /orders/bob","status":"422 Unprocessable","reply":"no to`)},
		{request: messages + ids.delayed, status: 200, has: parts(`"due_at":"2`, `"waiting_reason":"The device partner has delayed it`, `"until":"2`)},
		{request: messages + ids.errored + "/body", status: 200, wantHeaders: download, has: parts(`{"order_id":"A-2"`), lacks: parts("wrapped")},
		{request: messages + ids.errored + "/body?version=final", status: 200, has: parts(`{"wrapped":{"order_id":"A-2"`)},
		{request: "GET /api/v1/search?q=A-2", status: 200, has: parts(id(ids.errored)), lacks: parts(id(ids.processed))},
		{request: "GET /api/v1/search?q=nothing", status: 200,
			has: parts(`{"messages":[],"searched":[`, `{"channel":"orders","queue":"store","fields":["order_id"]}`)},
	})

	trace := decode[messageJSON](t, s.check(scenario{request: messages + ids.errored, status: 200})).TraceID
	if !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(trace) {
		t.Errorf("the trace id is %q", trace)
	}
	s.check(scenario{request: "GET /api/v1/search?q=" + trace, status: 200, has: parts(id(ids.errored))})

	var walked []string
	for cursor := ""; len(walked) == 0 || cursor != ""; {
		page := decode[struct {
			Messages   []apitype.Summary
			NextCursor string `json:"next_cursor"`
		}](t, s.check(scenario{request: list + "?limit=3&cursor=" + cursor, status: 200}))
		walked = append(walked, strings.Join(route.Map(page.Messages, func(m apitype.Summary) string { return m.ID }), " "))
		cursor = page.NextCursor
	}
	if want := []string{ids.delayed + " " + ids.filtered + " " + ids.errored, ids.processed}; !slices.Equal(walked, want) {
		t.Errorf("the pages are %q, want %q", walked, want)
	}
}

func TestAPIRefusalsNameTheCause(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	list := "GET " + apiStore + "/messages"
	act := "POST " + apiStore + "/actions"
	s.checkAll([]scenario{
		{request: "GET /api/v1/nothing", status: 404, has: parts("/api/v1/nothing")},
		{request: "DELETE " + apiStore + "/messages", status: 405, has: parts("GET or POST"), wantHeaders: headers{"Allow": "GET"}},
		{request: "GET /api/v1/channels/none/queues/store", status: 404, has: parts("no channel")},
		{request: "GET /api/v1/channels/orders/queues/none", status: 404, has: parts("no queue")},
		{request: "GET /api/v1/messages/x", status: 404, has: parts("no message")},
		{request: "GET /api/v1/messages/99/body", status: 404, has: parts("no message")},
		{request: "GET /api/v1/jobs/99", status: 404, has: parts("no job")},
		{request: "GET /api/v1/messages/1/body?version=last", status: 400, has: parts("version", "last")},
		{request: "GET /api/v1/flow?all=1", status: 400, has: parts("all", "takes none")},
		{request: "GET /api/v1/search", status: 400, has: parts("what to search for")},
		{request: list + "?status=errored", status: 400, has: parts("status", "state, since")},
		{request: list + "?state=errored&state=queued", status: 400, has: parts("more than once")},
		{request: list + "?q=%zz", status: 400, has: parts("query string")},
		{request: list + "?state=lost", status: 400, has: parts("lost")},
		{request: list + "?field.colour=red", status: 400, has: parts("colour", "order_id")},
		{request: list + "?order=up", status: 400, has: parts("order", "up")},
		{request: list + "?limit=0", status: 400, has: parts("limit")},
		{request: list + "?limit=1001", status: 400, has: parts("1000")},
		{request: list + "?cursor=abc", status: 400, has: parts("cursor")},
		{request: "POST " + apiStore + "/pause", body: `{"why":"x"}`, status: 400, has: parts("unknown key", "why")},
		{request: "POST " + apiStore + "/resume", body: `{"reason":"x"}`, status: 400, has: parts("unknown key", "reason")},
		{request: act, status: 400, has: parts("requeue, shelve, purge, copy and move")},
		{request: act, body: `{"action":`, status: 400, has: parts("not valid JSON")},
		{request: "POST " + route.APIRoot + "/reload", body: `{"dry_run":"yes"}`, status: 400, has: parts("dry_run", "string where true or false is expected")},
		{request: act, body: `[]`, status: 400, has: parts("array where an object is expected")},
		{request: act, body: `{"action":"purge","ids":["1"]}}`, status: 400, has: parts("has more data after")},
		{request: act, body: `{"action":"purge","ids":[1]}`, status: 400, has: parts("ids", "number where a string is expected")},
		{request: act, body: `{"action":"purge"}`, status: 400, has: parts("either ids or a filter")},
		{request: act, body: `{"action":"purge","ids":[],"filter":{"state":"errored"}}`, status: 400, has: parts("not both")},
		{request: act, body: `{"action":"purge","filter":{}}`, status: 400, has: parts("needs a state")},
		{request: act, body: `{"action":"purge","filter":{"state":"errored","colour":"k"}}`, status: 400, has: parts("unknown key", "colour")},
		{request: act, body: `{"action":"requeue","from":"middle","ids":["1"]}`, status: 400, has: parts("middle")},
		{request: act, body: `{"action":"shelve","from":"failed","ids":["1"]}`, status: 400, has: parts("only a requeue")},
		{request: act, body: strings.Repeat(" ", int(route.MaxJSON)+1), status: 413, has: parts("1MB")},
	})
}

func TestAPIEnqueues(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const body = "\x00\xff\r\n exact "
	post := scenario{request: "POST " + apiStore + "/messages?key=k1", body: body, headers: headers{idempotencyHeader: "once"}, status: 201,
		lacks: parts("duplicate")}
	created := s.check(post)
	id := decode[apitype.Summary](t, created).ID
	post.status = 200
	post.has = parts(`"id":"`+id+`"`, `"duplicate":true`)
	post.lacks = nil
	s.check(post)
	s.check(scenario{request: "POST " + apiStore + "/messages", status: 201})
	s.await(counts{Processed: 2})

	location := created.Header().Get("Location")
	s.check(scenario{request: "GET " + location, status: 200, has: parts(`"key":"k1"`, `"source_id":"once"`)})
	if got := s.check(scenario{request: "GET " + location + "/body", status: 200}).Body.String(); got != body {
		t.Errorf("the body came back as %q", got)
	}
}

func TestAPIStopsReadingAnOversizedBody(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	limit := int(s.node.Options().MaxBody)
	for name, wrap := range map[string]func(io.Reader) io.Reader{
		"declared": func(r io.Reader) io.Reader { return r },
		"streamed": func(r io.Reader) io.Reader { return io.MultiReader(r) },
	} {
		body := strings.NewReader(strings.Repeat("x", 3*limit))
		w := s.do("POST "+apiStore+"/messages", wrap(body), headers{"Authorization": "Bearer " + testToken})
		if w.Code != http.StatusRequestEntityTooLarge || body.Len() < 2*limit-1 {
			t.Errorf("%s: the status is %d, with %d bytes unread", name, w.Code, body.Len())
		}
	}
	s.check(scenario{request: "POST " + apiStore + "/messages", body: strings.Repeat("x", limit), status: 201})
}

func TestAPITypesMetadata(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	m := enginetest.Message("", "", "1")
	m.Meta = devices.Metadata{"n": devices.Number("12345678901234567890"), "raw": {Type: devices.TypeBinary, Label: "png", Data: "\xff\x00"}}
	id := s.tap.Emit(t.Context(), m)[0].ID
	s.await(counts{Processed: 1})
	s.check(scenario{request: "GET /api/v1/messages/" + id, status: 200, has: parts(`"source":"in"`,
		`"metadata":{"n":{"type":"number","value":"12345678901234567890"},"raw":{"type":"binary","label":"png","value":"/wA="}}`,
		`"final":`, `"shaped":{"type":"text","value":"yes"}`)})
}

func TestAPIPausesAndResumes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	s.check(scenario{request: "POST " + apiStore + "/pause", body: `{"reason":"stocktaking"}`, status: 200,
		has: parts(`"paused":true`, `"by":"admin","reason":"stocktaking"`, `"waiting_reason":"The queue was paused by admin`)})
	s.enqueue("", "1")
	s.checkAll([]scenario{
		{request: "POST " + apiStore + "/pause", status: 200, has: parts(`"queued":1`, "stocktaking")},
		{request: "POST " + apiStore + "/resume", status: 200, has: parts(`"paused":false`), lacks: parts("stocktaking")},
	})
	s.await(counts{Processed: 1})
}

func TestAPIRunsBulkActions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var ids []string
	for _, name := range []string{"a", "b", "c", "d"} {
		ids = append(ids, s.enqueue(name, `{"order_id":"`+name+`","do":"refuse `+name+`"}`))
	}
	s.await(counts{Errored: 4})
	s.acceptsAll.Store(true)
	for _, tc := range []struct {
		action, result string
		after          counts
	}{
		{action: `{"action":"shelve","note":"a test order","ids":["` + ids[0] + `","999999"]}`, result: `"done":1,"skipped":1`,
			after: counts{Errored: 3, Shelved: 1}},
		{action: `{"action":"purge","filter":{"state":"errored","fields":{"order_id":"b"}}}`, result: `"done":1,"skipped":0`,
			after: counts{Errored: 2, Shelved: 1}},
		{action: `{"action":"requeue","from":"top","filter":{"state":"errored","q":"refuse c"}}`, result: `"done":1,"skipped":0`,
			after: counts{Errored: 1, Shelved: 1, Processed: 1}},
		{action: `{"action":"requeue","filter":{"state":"errored"}}`, result: `"done":1,"skipped":0`, after: counts{Shelved: 1, Processed: 2}},
	} {
		action := scenario{request: "POST " + apiStore + "/actions", body: tc.action, headers: headers{idempotencyHeader: tc.action}, status: 202}
		accepted := s.check(action)
		location := "/api/v1/jobs/" + decode[apitype.Job](t, accepted).ID
		s.awaitText(location, `"state":"done",`+tc.result)
		s.await(tc.after)
		action.wantHeaders = headers{"Location": location}
		s.check(action)
	}
	s.checkAll([]scenario{
		{request: "GET /api/v1/messages/" + ids[0], status: 200, has: parts(`"outcome":"shelve","reason":"a test order"`, `"by":"admin"`)},
		{request: "GET /api/v1/messages/" + ids[1], status: 404},
		{request: "GET /api/v1/messages/" + ids[2], status: 200, has: parts(`"attempt":2,"device":"shape"`)},
		{request: "GET /api/v1/messages/" + ids[3], status: 200, has: parts(`"attempt":2,"device":"partner"`),
			lacks: parts(`"attempt":2,"device":"shape"`)},
	})
}

func TestWithoutTheDatabase(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	s.node.Stop()
	s.checkAll([]scenario{
		{request: "GET /healthz", status: 200},
		{request: "GET /readyz", status: 503, has: parts(`"detail":"the database did not answer"`)},
		{request: "GET " + apiStore, status: 503, has: parts("the database did not answer: ")},
		{request: "GET /", status: 503, has: parts("database did not answer"), wantHeaders: headers{"Content-Type": "text/html; charset=utf-8"}},
	})
}
