package web

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func row(id string) string { return `<tr id="message-` + id + `"` }

func TestConsolePages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("Nothing needs attention", "channel-spare", "channel-orders")},
		{request: "GET " + store, status: 200, has: parts("This queue is empty", apiStore+"/messages"), lacks: parts(`id="bulk"`)},
	})
	ids := s.seed()
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("1 of 2 needs attention", "channel-orders", "1 error in store", "device source", "device queue",
			store+`?state=errored"><b>1</b>`, "device processor", "passed</span> <b>4</b>", "failed</span> <b>1</b>", "channel-spare")},
		{request: "GET " + store, status: 200, has: parts(`data-refresh="2000"`, "<th>order_id</th>",
			row(ids.delayed), "Due ", row(ids.errored), "A-2", "bob", "the partner said no", row(ids.processed))},
		{request: "GET " + store + "?state=errored", status: 200, has: parts(`?state=errored" aria-current`, row(ids.errored)),
			lacks: parts(row(ids.processed))},
		{request: "GET " + store + "?state=shelved", status: 200, has: parts("No shelved messages")},
		{request: "GET " + store + "?field.order_id=A-1&q=", status: 200, has: parts(`value="A-1"`, row(ids.processed)), lacks: parts(row(ids.errored))},
		{request: "GET " + store + "?field.order_id=&q=skip", status: 200,
			has: parts(`data-refresh=""`, "Found 1 in 4 messages, back to", row(ids.filtered)), lacks: parts(row(ids.errored))},
		{request: "GET " + store + "?state=errored&q=skip", status: 200,
			has: parts("No errored messages match", `href="`+store+`?q=skip">Look in every state`)},
		{request: "GET " + store + "?limit=2&order=oldest", status: 200, lacks: parts(row(ids.filtered)),
			has: parts(row(ids.processed), row(ids.errored), `rel="next" href="`+store+"?cursor="+ids.errored+"&amp;limit=2&amp;order=oldest")},
		{request: "GET " + store + "?limit=2&order=oldest&cursor=" + ids.errored, status: 200, has: parts(row(ids.filtered), row(ids.delayed)),
			lacks: parts(`rel="next"`)},
		{request: "GET /messages/" + ids.errored, status: 200, has: parts("Shelve…", "Requeue from the top", "Requeue from partner",
			"Attempt 1", "shape", "passed", "partner", "failed", "sending", "POST /orders/bob", "422 Unprocessable", "no to",
			"order_id", "A-2", "shaped", "added", "Body as received", "Body as it will resume", "wrapped")},
		{request: "GET /messages/" + ids.processed, status: 200, has: parts("Body as it left", "12345678901234567890.10"),
			lacks: parts("Shelve…", "Requeue from partner")},
		{request: "GET /messages/" + ids.delayed, status: 200, has: parts("The device partner has delayed it", "Next attempt"), lacks: parts("Requeue")},
		{request: "GET /messages/" + ids.errored + "/body?version=final", status: 200, has: parts(`{"wrapped"`),
			wantHeaders: headers{"Content-Type": "application/octet-stream"}},
		{request: "GET /search?q=+A-2+", status: 200, has: parts("It failed at partner in orders/store", hopOf(ids.errored))},
		{request: "GET /search?q=A-9", status: 200, has: parts("A-9", "No stored message matches", "trace id", "order_id", store+"?q=A-9")},
		{request: "GET /search", status: 200, has: parts("Where is my message?")},
		{request: "GET /messages/999", status: 404, has: parts("There is no message")},
		{request: "GET " + store + "?state=lost", status: 400, has: parts("There is no state")},
		{request: "GET /nothing", status: 404, has: parts("There is nothing at")},
	})
}

func TestConsoleShowsAnOutage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	id := s.enqueue("", "outage")
	s.awaitText("/messages/"+id, "Earlier attempts that ended the same way")
	s.check(scenario{request: "GET /messages/" + id, status: 200, has: parts(`<li class="queued">`, "Attempt 1<", "cancelled"),
		lacks: parts(`<li class="processed">`)})
	s.check(scenario{request: "GET /", status: 200, has: parts("channel-orders", "unhealthy", "<b>partner</b> became unhealthy", "the partner is down",
		"<b>store</b></a>: Message "+id+" is retrying", "faulty", "channel-spare")})
}

func TestConsoleWithOtherChannels(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	s := newSite(t)
	id := s.seed().errored
	s.node.Stop()
	node := enginetest.Start(t, enginetest.Setup{URL: s.node.Setup.URL, Options: engine.Options{MaxPage: 5}})
	s.Server = New(node.Node, Options{Token: testToken})
	s.checkAll([]scenario{
		{request: "GET /", status: 200, has: parts("No channels are loaded")},
		{request: "GET /search?q=A-2", status: 200, has: parts(hopOf(id))},
		{request: "GET /messages/" + id, status: 200, has: parts(store, "Attempt 1"), lacks: parts("Requeue")},
	})
}

// submit sends a page's form as a browser would, twice as a double click does, and returns where it leads.
func (s *site) submit(page, formID string, typed url.Values) string {
	s.t.Helper()
	body := s.check(scenario{request: "GET " + page, status: 200}).Body.String()
	form := regexp.MustCompile(`(?s)<form id="` + formID + `"[^>]* action="([^"]+)">(.*?)</form>`).FindStringSubmatch(body)
	if form == nil {
		s.t.Fatalf("%s has no form %s", page, formID)
	}
	values := url.Values{}
	for _, input := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(form[2], -1) {
		values.Set(input[1], html.UnescapeString(input[2]))
	}
	post := scenario{request: "POST " + html.UnescapeString(form[1]), body: values.Encode() + "&" + typed.Encode(), status: 303}
	next := s.check(post).Header().Get("Location")
	post.wantHeaders = headers{"Location": next}
	s.check(post)
	return next
}

func TestConsolePausesAndResumes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const view = store + "?order=oldest&state=queued"
	if next := s.submit(view, "pause", url.Values{"reason": {"stocktaking"}}); next != view {
		t.Errorf("the pause leads to %s", next)
	}
	for _, page := range []string{"/", view, "/messages/" + s.enqueue("", "1")} {
		s.check(scenario{request: "GET " + page, status: 200, has: parts("paused by admin", "stocktaking")})
	}
	s.submit(view, "resume", nil)
	s.await(counts{Processed: 1})
}

func TestConsoleRunsBulkActions(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	page := "/messages/" + s.enqueue("", "refuse")
	s.enqueue("", "refuse")
	s.enqueue("", "refuse")
	s.await(counts{Errored: 3})

	s.awaitText(s.submit(page, "shelve", url.Values{"note": {"a test order"}}), "1 message shelved <time")
	s.acceptsAll.Store(true)
	s.awaitText(s.submit(store+"/actions?action=requeue&filter=state%3Derrored", "confirm", url.Values{"from": {"failed"}}), "2 messages requeued <time")
	s.await(counts{Shelved: 1, Processed: 2})
	s.awaitText(s.submit(page, "resume", nil), "1 message requeued <time")
	s.await(counts{Processed: 3})
	s.awaitText(s.submit(page, "restart", nil), "Attempt 3")
	s.checkAll([]scenario{
		{request: "GET " + page, status: 200,
			has: parts("Attempt 1", "shelved", "by admin", "a test order", "requeued", "Attempt 2", "requeued", "Attempt 3", "<b>shape</b>")},
		{request: "POST " + store + "/actions", body: "action=requeue&state=processed", status: 400, has: parts("no token")},
		{request: "POST " + store + "/actions", body: "action=requeue&token=t&id=&state=processed", status: 400, has: parts("not a message")},
	})
}

func TestConsoleShowsOnlyTheStartOfBigBodies(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores large bodies")
	}
	s := newSite(t)
	big := s.enqueue("", `"`+strings.Repeat("x", 3<<19)+`the tail"`)
	binary := s.enqueue("", "\x00\x01AB")
	empty := s.enqueue("", "")
	s.await(counts{Processed: 3})
	s.checkAll([]scenario{
		{request: "GET /messages/" + big, status: 200, lacks: parts("the tail"),
			has: parts("1.5 MB", "Download", "Only the first 32.0 KB", "Body as it left", ">cut<", "history_max_bytes")},
		{request: "GET /messages/" + binary, status: 200, has: parts("binary · 4 B", "00 01 41 42")},
		{request: "GET /messages/" + empty, status: 200, has: parts("The body is empty")},
	})
}

func TestMarkupShowsAsText(t *testing.T) {
	t.Parallel()
	const markup = `'><img src=x onerror=alert(1)>`
	s := newSite(t)
	m := enginetest.Message(markup, markup, `{"order_id":"`+markup+`","`+markup+`":"refuse"}`)
	m.Meta = devices.Metadata{markup: {Type: devices.TypeText, Label: markup, Data: markup}}
	message := "/messages/" + s.tap.Emit(t.Context(), m)[0].ID
	text := "/messages/" + s.enqueue("", `"`+markup)
	s.await(counts{Errored: 1, Processed: 1})
	s.awaitText(s.submit(message, "shelve", url.Values{"note": {markup}}), "1 message shelved <time")
	s.submit(store, "pause", url.Values{"reason": {markup}})

	typed := url.QueryEscape(markup)
	inline := regexp.MustCompile(`<style|<script[^>]*>[^<]|<[^<>]* (style|on\w+)="`)
	for _, page := range []string{
		"/", store, store + "?q=" + typed + "&field.order_id=" + typed, store + "?state=" + typed, message, text,
		"/search?q=" + typed, "/search?q=not" + typed, "/" + url.PathEscape(markup), "/sign-in?next=/" + typed,
	} {
		body := s.do("GET "+page, nil, headers{"Authorization": "Bearer " + testToken}).Body.String()
		if strings.Contains(body, "<img src=x") || !strings.Contains(body, html.EscapeString(markup)) {
			t.Errorf("%s does not show the markup as text:\n%s", page, body)
		}
		if found := inline.FindString(body); found != "" {
			t.Errorf("%s has %q, which its own policy forbids", page, found)
		}
	}
}
