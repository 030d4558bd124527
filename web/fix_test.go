package web

import (
	"net/url"
	"strings"
	"testing"
)

const heldChannel = `
name: orders
devices:
- {name: store, type: queue, on_error: hold, dedup: {key: .id, window: 1h}, delete_body_on: [shelved]}
- {name: partner, type: partner}
`

func TestAFixClosesItsOriginal(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, heldChannel)
	id := s.enqueue("ann", `{"id":1,"do":"refuse"}`)
	s.enqueue("ann", `{"id":2}`)
	s.await(counts{Errored: 1, Queued: 1})
	s.check(scenario{request: "GET " + store + "/send?copy=" + id, status: 200,
		has: parts("The copy replaces message "+id, "until the copy has passed", "erases the bodies"), lacks: parts("The original stays")})

	typed := url.Values{"body": {`{"id":1}`}, "key": {"ann"}, "replaces": {"yes"}}
	fix := s.sendTwice(id, typed)
	s.await(counts{Processed: 2, Shelved: 1})
	s.checkAll([]scenario{
		{request: "GET /messages/" + id, status: 200, has: parts(`id="replaced"`, "which admin sent"), lacks: parts("Requeue", "Edit a copy")},
		{request: "GET /messages/" + fix, status: 200, has: parts("has taken its place")},
		{request: "GET /api/v1/messages/" + id, status: 200, has: parts(`"replaced_by":"` + fix + `"`)},
		{request: "GET " + store + "/send?copy=" + id, status: 409, has: parts("replaced by message " + fix)},
		sendForm(id, typed, 409, "replaced by message "+fix, "{&#34;id&#34;:1}"),
		{request: "POST " + apiStore + "/send", body: `{"copy_of":"` + id + `"}`, status: 409},
		sendForm(fix, typed, 409, "is processed by now"),
	})

	id = s.enqueue("bob", `{"id":3,"do":"refuse"}`)
	s.await(counts{Processed: 2, Shelved: 1, Errored: 1})
	s.check(scenario{request: "POST " + apiStore + "/messages?copy=" + id, body: `{"id":3}`, status: 201, has: parts(`"replaces":"` + id + `"`)})
	s.await(counts{Processed: 3, Shelved: 2})
}

func TestTheSendFormAsksBeforeItSendsAnEmptyBody(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.check(sendForm("", url.Values{"body": {" \n"}, "key": {"ann"}}, 400, "Nothing was sent", `name="empty"`, `value="ann"`))
	s.await(counts{})
	s.hasBody(s.sendTwice("", url.Values{"empty": {"yes"}}), "")

	// The browser's Back button restores a form with its token.
	post := sendForm("", url.Values{"body": {"first"}}, 303)
	s.check(post)
	post.body = strings.Replace(post.body, "first", "second", 1)
	s.hasBody(strings.TrimPrefix(s.check(post).Header().Get("Location"), "/messages/"), "second")
}

func TestResultsSayWhatHappened(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, heldChannel)
	s.checkAll([]scenario{
		{request: "POST " + apiStore + "/messages", body: `{"id":1}`, status: 201, lacks: parts("state")},
		{request: "POST " + apiStore + "/messages", body: `{"id":1}`, status: 201, has: parts(`"state":"filtered"`, "a duplicate of message")},
		{request: "POST " + apiStore + "/import", body: `{"body":"{\"id\":1}"}` + "\n" + `{"body":"{\"id\":2,\"do\":\"refuse\"}"}`, status: 200,
			has: parts(`"stored":1`, `"duplicate":1`, `"deduplicated":1`)},
	})
	s.await(counts{Processed: 1, Filtered: 2, Errored: 1})
	s.check(scenario{request: "POST " + apiStore + "/actions", body: `{"action":"requeue","filter":{"state":"errored"}}`, status: 202})
	s.awaitText("/api/v1/jobs/1", `"errored":1`)
	s.check(scenario{request: "GET /jobs/1", status: 200, has: parts(`badge errored">all failed`, "1 failed again"), lacks: parts("notice processed")})
	s.check(scenario{request: "POST " + apiStore + "/actions", body: `{"action":"shelve","ids":["1"]}`, status: 202})
	s.awaitText("/jobs/2", "nothing done")
}

func TestAdviceOnStrandedMessagesIsSafe(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: restarts the node")
	}
	t.Parallel()
	s := newSite(t)
	id := s.seed().errored
	s.check(scenario{request: "POST /api/v1/messages/" + id + "/skip", body: "{}", status: 200})
	s.restart("name: other\ndevices:\n- {name: q, type: queue}\n")
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("1 stranded message")},
		{request: "GET /stranded", status: 200, has: parts("1 stranded message", "1 shelved")},
		{request: "GET /api/v1/stranded", status: 200, has: parts(`"count":1`)},
		{request: "GET " + store + "?state=shelved", status: 200, lacks: parts(`value="requeue"`, `href="/channels/orders"`)},
		{request: "POST " + apiStore + "/actions", body: `{"action":"requeue","ids":["` + id + `"]}`, status: 400, has: parts("nothing would process")},
		{request: "POST " + apiStore + "/actions", body: `{"action":"purge","filter":{"state":"delayed"}}`, status: 202},
	})
	s.awaitText("/stranded", "that were never delivered")
	s.check(scenario{request: "GET /stranded", status: 200, lacks: parts("purge")})
}
