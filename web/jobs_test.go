package web

import (
	"html"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestErrorsAreGroupedAndResolvedByJobs(t *testing.T) {
	t.Parallel()
	const markup = `'><img src=x onerror=alert()>`
	s := newSite(t)
	s.checkAll([]scenario{
		{request: "GET " + store + "/errors", status: 200, has: parts("No errors")},
		{request: "GET /jobs", status: 200, has: parts("No jobs")},
	})
	first := s.enqueue("C-1", "refuse")
	odd := s.enqueue(markup, "refuse")
	s.enqueue("C-22", "refuse")
	last := s.enqueue("C-3", "refuse")
	s.await(counts{Errored: 4})
	group := url.Values{"state": {"errored"}, "device": {"partner"}, "cause": {"the partner said no to #"}}.Encode()
	oddGroup := url.Values{"state": {"errored"}, "cause": {"the partner said no to " + markup}}.Encode()
	confirm := func(action, filter string) string {
		return store + "/actions?" + url.Values{"action": {action}, "filter": {filter}}.Encode()
	}
	s.checkAll([]scenario{
		{request: "GET " + apiStore + "/errors", status: 200,
			has: parts(`"device":"partner","cause":"the partner said no to #","count":3`, `"sample_id":"`+last, `"count":1`, `"examined":4`)},
		{request: "GET " + apiStore + "/errors", headers: s.as(auth.Viewer), status: 200, has: parts(`"device":"partner","count":4`),
			lacks: parts("said no")},
		{request: "GET " + store + "/errors", headers: s.as(auth.Viewer), status: 200, has: parts("4 errors", "by device."),
			lacks: parts("said no", "Try one")},
		{request: "GET " + apiStore + "/messages?" + group, headers: s.as(auth.Viewer), status: 403},
		{request: "GET " + store + "?" + group, status: 200, has: parts(`id="bulk"`, row(last), row(first)), lacks: parts(row(odd))},
		{request: "GET " + confirm("export", group), status: 200, has: parts("Export 3 messages?", "/export?format=csv&amp;cause=")},
		{request: "GET " + confirm("purge", "state=errored&colour=x"), status: 400, has: parts("colour")},
		{request: "GET " + confirm("purge", "state=shelved"), status: 200, has: parts("Nothing to purge")},
		{request: "GET " + confirm("shelve", "") + "&id=" + first + "&id=999", status: 200,
			has: parts("Shelve 1 message?", "1 of the selected will be skipped")},
	})

	s.awaitText(s.submit(store+"/errors", "try-"+odd, nil), odd+"</a>:\n  <b>it failed again</b> at partner")
	shelved := s.submit(confirm("shelve", oddGroup), "confirm", url.Values{"note": {markup}})
	s.awaitText(shelved, "1 message shelved <time")
	for _, page := range []string{"/jobs", shelved, confirm("purge", oddGroup), store + "/errors?job=1"} {
		s.check(scenario{request: "GET " + page, status: 200, has: parts(html.EscapeString(markup)), lacks: parts("<img src=x")})
	}
	for _, page := range []string{"/jobs", shelved, "/jobs/1", route.APIRoot + "/jobs"} {
		s.check(scenario{request: "GET " + page, headers: s.as(auth.Viewer), status: 200, lacks: parts("onerror")})
	}
	s.check(scenario{request: "GET " + route.APIRoot + "/jobs/1", headers: s.as(auth.Viewer), status: 200, has: parts(`"tried"`),
		lacks: parts("said no")})

	s.awaitText(s.submit(confirm("copy", group), "confirm", url.Values{"to": {"spare/idle"}}), "3 messages copied <time")
	enginetest.AwaitCounts(t, s.node.MustQueue(t, "spare", "idle"), counts{Processed: 3})
	made := decode[apitype.Page](t,
		s.check(scenario{request: "GET " + route.APIRoot + "/channels/spare/queues/idle/messages?order=oldest", status: 200})).Messages[0]
	s.checkAll([]scenario{
		{request: "GET /messages/" + made.ID, status: 200, has: parts(`from <a href="/messages/`+first+`"`, "copied")},
		{request: "GET /traces/" + made.TraceID, status: 200, has: parts(`/messages/`+first+`"`, `/messages/`+made.ID+`"`)},
		{request: "GET " + store + "/export?format=csv&" + group, status: 200, has: parts("C-22"), lacks: parts("onerror")},
	})
	s.acceptsAll.Store(true)
	s.awaitText(s.submit(store+"/errors", "try-"+last, nil), first+"</a>:\n  <b>it was processed</b>")
	slow := s.submit(confirm("requeue", group), "confirm", url.Values{"per_second": {"0.001"}})
	s.awaitText(slow, "1 message requeued so far")
	s.check(scenario{request: "GET " + route.APIRoot + "/jobs?state=running", status: 200,
		has: parts(`"per_second":0.001`, `"done":1,"skipped":0,"count":2`), lacks: parts("shelve")})
	s.awaitText(s.submit(slow, "cancel", nil), "Cancelled by")
	s.await(counts{Processed: 2, Errored: 1, Shelved: 1})
}

func TestAPIValidatesBulkActions(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, ordersChannel, "name: direct\ndevices:\n- {name: now, type: queue, mode: synchronous}\n")
	id := s.seed().errored
	act := "POST " + apiStore + "/actions"
	errors := `"filter":{"state":"errored"}`
	for action, complaint := range map[string]string{
		`"action":"copy"`:                     "say which queue",
		`"action":"copy","to":"orders/store"`: "another queue",
		`"action":"copy","to":"direct/now"`:   "synchronous",
		`"action":"copy","to":"now"`:          "channel/queue",
		`"action":"purge","to":"direct/now"`:  "only a copy",
		`"action":"purge","per_second":-1`:    "a pace is from 0.001 to 100000",
		`"action":"purge","per_second":"1"`:   "where a number is expected",
		`"action":"purge","limit":-1`:         "the limit",
	} {
		s.check(scenario{request: act, body: "{" + action + "," + errors + "}", status: 400, has: parts(complaint)})
	}
	s.checkAll([]scenario{
		{request: "POST " + store + "/actions", body: "action=purge&token=t&id=1&per_second=NaN", status: 400, has: parts("pace is from")},
		{request: act + "/dry-run", body: `{"action":"purge",` + errors + `}`, status: 200, has: parts(`"count":1,"at_least":false,"as_of":"`)},
		{request: "GET " + route.APIRoot + "/jobs", status: 200, has: parts(`"jobs":[]`)},
		{request: "POST " + route.APIRoot + "/jobs/7/cancel", status: 404},
	})
	s.acceptsAll.Store(true)
	job := s.check(scenario{request: act, body: `{"action":"requeue","limit":1,` + errors + `}`, status: 202}).Header().Get("Location")
	s.awaitText(job, `"state":"processed"`)
	s.check(scenario{request: "POST " + job + "/cancel", status: 200, has: parts(`"state":"done"`, `"tried":{"id":"`+id)})
	if page := s.check(scenario{request: "GET " + strings.TrimPrefix(job, route.APIRoot), status: 200}); !strings.Contains(page.Body.String(),
		"Requeue the rest") {
		t.Error("a successful trial does not offer the rest")
	}
}
