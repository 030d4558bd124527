package web

import (
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/web/apitype"
)

// oddKey has characters that must be escaped in a page, a path and a query.
const oddKey = `<b>"Zoë"</b> & ../東京/%2F?a=1+2#x`

// ordersWith returns the channel orders, with more settings for its queue.
func ordersWith(settings string) string {
	return strings.Replace(ordersChannel, "type: queue,", "type: queue, "+settings+",", 1)
}

func keyBody(key string) string {
	body, _ := json.Marshal(object{"key": key})
	return string(body)
}

func TestAPIPausesAndResumesAKey(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, ordersWith("concurrency: 4"))
	pause := "POST " + apiStore + "/keys/pause"
	resume := "POST " + apiStore + "/keys/resume"
	list := "GET " + apiStore + "/keys"
	s.checkAll([]scenario{
		{request: pause, status: 400, has: parts("say which key")},
		{request: resume, body: `{"key":""}`, status: 400, has: parts("say which key")},
		{request: pause, body: `{"key":7}`, status: 400, has: parts("number where a string is expected")},
		{request: pause, body: `{"key":"k","reason":"` + strings.Repeat("x", 1001) + `"}`, status: 400, has: parts("1000 bytes")},
		{request: list, status: 200, has: parts(`{"keys":[]}`)},
	})
	for i, key := range []string{oddKey, strings.Repeat("é", 300)} {
		done := int64(2 * i)
		s.check(scenario{request: pause, body: `{"reason":"no credit",` + keyBody(key)[1:], status: 200,
			has: parts(`"concurrency":4`, `"paused":false`, `"paused_keys":1`)})
		waiting := s.enqueue(key, "1")
		s.enqueue("other", "2")
		s.await(counts{Queued: 1, Processed: done + 1})

		m := decode[messageJSON](t,
			s.check(scenario{request: "GET /api/v1/messages/" + waiting, status: 200, has: parts("waiting for its key", "no credit")}))
		keys := decode[struct{ Keys []keyJSON }](t,
			s.check(scenario{request: list, status: 200, has: parts(`"state":"paused"`, `"by":"admin","reason":"no credit"`)})).Keys
		if len(keys) != 1 || keys[0].Key != m.Key || key == oddKey && m.Key != key {
			t.Fatalf("the stopped keys are %+v, and the message's is %q", keys, m.Key)
		}
		s.check(scenario{request: resume, body: keyBody(keys[0].Key), status: 200, has: parts(`"paused_keys":0`)})
		s.await(counts{Processed: done + 2})
	}
}

func TestAHeldKeyLeadsToItsError(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, ordersWith("concurrency: 4, on_error: hold"))
	failed := s.enqueue("bob", "refuse")
	behind := s.enqueue("bob", "1")
	s.await(counts{Errored: 1, Queued: 1})
	s.checkAll([]scenario{
		{request: "GET " + apiStore, status: 200, has: parts(`"held_keys":1,"paused_keys":0`)},
		{request: "GET " + apiStore + "/keys", status: 200, has: parts(`[{"key":"bob","state":"held","held_by":"` + failed + `"}]`)},
		{request: "GET /", status: 200, has: parts("1 of 1 needs attention", "4 lanes", store+`#keys">1 key held`)},
		{request: "GET " + store, status: 200, has: parts("Stopped keys", "bob", `href="/messages/`+failed+`"`, `id="browser"`),
			lacks: parts("keys/resume")},
		{request: "GET /messages/" + behind, status: 200, has: parts("held behind the errored message " + failed)},
	})
}

func TestConsolePausesAndResumesAKey(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	const view = store + "?state=queued"
	if next := s.submit(view, "pause-key", url.Values{"key": {oddKey}, "reason": {oddKey}}); next != view {
		t.Errorf("the pause leads to %s", next)
	}
	s.enqueue(oddKey, "1")
	s.enqueue("other", "2")
	s.await(counts{Queued: 1, Processed: 1})
	s.check(scenario{request: "GET /", status: 200, has: parts("1 key paused"), lacks: parts(`<b>"Zoë`)})
	s.check(scenario{request: "GET " + view, status: 200, has: parts("Stopped keys", html.EscapeString(`<b>"Zoë"</b> & ../東京/`), "by admin"),
		lacks: parts(`<b>"Zoë`)})
	s.submit(view, "resume-key-0", nil)
	s.await(counts{Processed: 2})
	s.check(scenario{request: "GET " + view, status: 200, lacks: parts("Stopped keys")})
}

func TestAFullQueueAsksTheCallerToRetry(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, ordersWith("disabled: true, quota: {messages: 1}"))
	post := "POST " + apiStore + "/messages"
	s.checkAll([]scenario{
		{request: "GET " + apiStore, status: 200, has: parts(`"disabled":true,"full":false`)},
		{request: post, body: "1", status: 201},
		{request: post, body: "2", status: 503, has: parts("there is no room"), wantHeaders: headers{"Retry-After": "5"}},
		{request: "GET " + apiStore, status: 200, has: parts(`"queued":1`, `"disabled":true,"full":true`)},
		{request: "GET /", status: 200, has: parts(">disabled<", ">full<")},
		{request: "GET " + store, status: 200, has: parts(">disabled<", ">full<")},
	})
}

func TestASynchronousFailureGoesBackToTheCaller(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, ordersWith("mode: synchronous"))
	post := "POST " + apiStore + "/messages?key=bob"
	s.checkAll([]scenario{
		{request: post, body: "1", status: 201},
		{request: post, body: "refuse", status: 422, has: parts("partner", "said no to bob"), wantHeaders: headers{"Retry-After": ""}},
		{request: "POST " + apiStore + "/keys/pause", body: keyBody("bob"), status: 400, has: parts("pause the whole queue")},
	})
	s.await(counts{Processed: 1, Returned: 1})
	s.checkAll([]scenario{
		{request: "GET " + apiStore, status: 200, has: parts(`"disabled":false`, `"returned":1`)},
		{request: "GET " + store, status: 200, has: parts("1 failure returned"), lacks: parts("Pause a key")},
	})
}

func TestAMessageLeadsToItsParentAndItsTrace(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, spareChannel, ordersChannel+"- {name: sent, type: queue}\n- {name: sort, type: branch, routes: [{to: spare/idle}]}\n")
	first := s.enqueue("", "1")
	s.awaitText("/api/v1/channels/spare/queues/idle", `"processed":1`)
	trace := decode[messageJSON](t, s.check(scenario{request: "GET /api/v1/messages/" + first, status: 200, has: parts(`"parent_id":""`)})).TraceID
	family := decode[struct{ Messages []apitype.Summary }](t, s.check(scenario{request: "GET /api/v1/search?q=" + trace, status: 200})).Messages
	if len(family) != 3 || family[0].ParentID != family[1].ID || family[1].ParentID != first {
		t.Fatalf("the trace is %+v", family)
	}
	s.checkAll([]scenario{
		{request: "GET /messages/" + first, status: 200, has: parts("/traces/" + trace), lacks: parts("Parent")},
		{request: "GET /messages/" + family[1].ID, status: 200, has: parts("Parent", `href="/messages/`+first+`"`, "/traces/"+trace)},
		{request: "GET /", status: 200, has: parts("channel-orders", store, "/channels/orders/queues/sent")},
		{request: "GET " + store, status: 200, has: parts(`aria-current="step"`, "store", "partner", `href="/channels/orders/queues/sent"`, "sort")},
	})
}

func TestADelayNeedsNoAttention(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	s.enqueue("", "later")
	s.await(counts{Delayed: 1})
	s.check(scenario{request: "GET /", status: 200, has: parts("Nothing needs attention"), lacks: parts("Only delayed")})
}

func TestABodyThatHistoryLeftOutIsMarked(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, ordersWith("history: none"))
	id := s.enqueue("", "1")
	s.await(counts{Processed: 1})
	s.check(scenario{request: "GET /messages/" + id, status: 200, has: parts("No steps are stored", "Body as it left", ">not kept<", "history settings"),
		lacks: parts("unchanged", "version=final", "history_max_bytes")})
}

func TestAnErasedBodyIsMarked(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, ordersWith("delete_body_on: [processed]"))
	id := s.enqueue("", `{"order_id":"A-1","card":"private"}`)
	s.await(counts{Processed: 1})
	s.checkAll([]scenario{
		{request: "GET /api/v1/messages/" + id, status: 200, has: parts(`"erased":true`)},
		{request: "GET /api/v1/messages/" + id + "/body", status: 410, has: parts("erased")},
		{request: "GET /messages/" + id, status: 200, has: parts("A-1", ">erased<", "This body was erased"),
			lacks: parts("private", "Download", "Requeue", ">cut<")},
	})
}
