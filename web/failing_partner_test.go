package web

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestAFailingPartnerIsShownAndItsMessageCanBeErrored(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no such customer",
			http.StatusNotFound)
	}))
	t.Cleanup(partner.Close)
	s := newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue, on_error: hold}
- {name: erp, type: http-send, url: "`+partner.URL+`/${secret:SECRET}", retry: {attempts: 1, give_up_after: 1h}}
`)
	id := s.enqueue("", "a")
	s.enqueue("", "b")
	s.awaitText(apiStore, `"situation":"holding"`)
	const failing, doubt = "The partner has been failing since", "The message or the partner may be at fault"
	for _, path := range []string{"/", "/channels/orders", store, "/messages/" + id, route.APIRoot + "/channels", apiStore,
		route.APIRoot + "/messages/" + id} {
		s.checkAll([]scenario{
			{request: "GET " + path, status: 200, has: parts("404 Not Found", "the next try", failing, doubt, "on_error: hold", "give_up_after"),
				lacks: parts("hunter2")},
			{request: "GET " + path, headers: s.as(auth.Viewer), status: 200, has: parts(failing, doubt),
				lacks: parts("Not Found", "no such customer", "hunter2", "Error…")},
		})
	}
	s.awaitText(route.APIRoot+"/channels/orders", `"cancel":0,"delay":0,"doubtful":`)
	s.checkAll([]scenario{
		{request: "GET /channels/orders", status: 200, has: parts(">doubtful<"), lacks: parts(">cancelled<")},
		{request: "GET /messages/" + id, status: 200, has: parts(">doubtful<"), lacks: parts(">cancelled<")},
	})
	fail := "POST " + route.APIRoot + "/messages/" + id + "/error"
	s.checkAll([]scenario{
		{request: "GET " + route.APIRoot + "/messages/" + id, status: 200,
			has: parts(`"failing":{"message_id":"`+id, `"since"`, `"last_answer"`, `"next_try_at"`, `"give_up_at"`)},
		{request: "GET " + store, status: 200, has: parts("Retry now", "/messages/"+id+"/error", "the later messages of its key wait")},
		{request: fail, headers: s.as(auth.Viewer), status: 403},
		{request: fail, body: `{"note": "<b>wrong</b>"}`, status: 200},
	})
	s.await(counts{Errored: 1, Queued: 1})
	s.checkAll([]scenario{
		{request: "GET /messages/" + id, status: 200, has: parts("errored by admin after: ", "404 Not Found", "holds its key", "&lt;b&gt;wrong"),
			lacks: parts("<b>wrong")},
		{request: "GET " + route.APIRoot + "/audit", status: 200, has: parts("error a message", "wrong")},
	})
}

func TestAFailedSynchronousSendSaysWhoTookTheMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	var mu sync.Mutex
	var keys []string
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch r.URL.Path {
		case "/crm/refused", "/erp/early":
			w.WriteHeader(http.StatusUnprocessableEntity)
		case "/crm/unclear":
			w.WriteHeader(http.StatusBadGateway)
		case "/crm/unusable":
			w.Header().Set("Content-Encoding", "br")
			_, _ = w.Write([]byte("compressed"))
		case "/erp/refused":
			keys = append(keys, r.Header.Get("Idempotency-Key"))
		}
	}))
	t.Cleanup(partner.Close)
	s := newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue, mode: synchronous}
- {name: erp, type: http-send, url: "`+partner.URL+`/erp/{{ $key }}"}
- {name: crm, type: http-send, url: "`+partner.URL+`/crm/{{ $key }}", into: meta.crm}
`)
	viaAPI := func(key, body string, has ...string) scenario {
		return scenario{request: "POST " + apiStore + "/messages?key=" + key, body: body, headers: headers{idempotencyHeader: "one"}, status: 422, has: has}
	}
	viaForm := func(key, body string, has ...string) scenario {
		post := sendForm("", url.Values{"key": {key}, "body": {body}}, 422, has...)
		post.body = regexp.MustCompile(`(name="token"\s+)\w+`).ReplaceAllString(post.body, "${1}two")
		post.lacks = parts("Nothing was sent")
		return post
	}
	for _, body := range []string{"wrong", "wrong", "corrected"} {
		s.check(viaAPI("refused", body, "It had already been taken by erp", `"taken_by":["erp"]}`))
	}
	for _, body := range []string{"wrong", "wrong", "corrected"} {
		s.check(viaForm("refused", body, "The message was sent in part.", "It had already been taken by erp.", `value="two"`))
	}
	s.checkAll([]scenario{
		viaAPI("unclear", "x", `"taken_by":["erp"],"maybe_taken_by":["crm"]`),
		viaAPI("unusable", "x", `"taken_by":["erp"],"maybe_taken_by":["crm"]`),
		viaForm("early", "x", "No destination took the message."),
		{request: "GET " + route.APIRoot + "/audit", status: 200, has: parts("the send failed, after it reached erp"), lacks: parts("nothing was sent")},
	})
	mu.Lock()
	defer mu.Unlock()
	if len(keys) != 6 || keys[0] != keys[1] || keys[1] == keys[2] || keys[3] != keys[4] || keys[4] == keys[5] {
		t.Errorf("the idempotency keys are %q; want the same for a repeat, and another for a correction", keys)
	}
}
