package web

import (
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
)

func hopOf(id string) string { return `<article id="message-` + id + `"` }

func (s *site) message(id string) messageJSON {
	s.t.Helper()
	return decode[messageJSON](s.t, s.check(scenario{request: "GET /api/v1/messages/" + id, status: 200}))
}

func (s *site) trace(path string) traceJSON {
	s.t.Helper()
	return decode[traceJSON](s.t, s.check(scenario{request: "GET /api/v1/traces/" + path, status: 200}))
}

func TestTraceCrossesQueuesAndBranches(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue, fields: {order_id: .order_id}}
- {name: fan, type: branch, match: all, routes: [{to: erp/out}, {to: spare/idle}]}
`, spareChannel, "name: erp\ndevices:\n- {name: out, type: queue}\n- {name: shape, type: shape}\n- {name: partner, type: partner}\n")
	const markup = `<img src=x>`
	if err := s.node.MustQueue(t, "spare", "idle").Pause(t.Context(), "admin", "stocktaking"); err != nil {
		t.Fatal(err)
	}
	id := s.enqueue(markup, `{"order_id":"A-1","do":"refuse `+markup+`"}`)
	enginetest.AwaitCounts(t, s.node.MustQueue(t, "erp", "out"), counts{Errored: 1})
	traceID := s.message(id).TraceID
	trace := s.trace(traceID)
	if len(trace.Messages) != 3 || trace.Messages[0].ID != id || trace.More || len(trace.LeftOut) > 0 ||
		!strings.HasPrefix(trace.Where, "It ended up as 2 messages: 1 errored, 1 queued.") ||
		!strings.Contains(trace.Where, "failed at partner in erp/out: the partner said no") {
		t.Fatalf("the trace is %+v", trace)
	}
	for _, page := range []string{"/search?q=A-1", "/search?q=" + traceID, "/traces/" + strings.ToUpper(traceID)} {
		s.check(scenario{request: "GET " + page, status: 200, lacks: parts(markup),
			has: parts("It ended up as 2 messages", hopOf(id), "handed over to", "erp / out", "POST /orders/"+html.EscapeString(markup),
				"as it reached partner", "wrapped", "422", "Body as it will resume")})
		s.check(scenario{request: "GET " + page, status: 200, has: parts("spare / idle", "Waiting now", "stocktaking")})
	}
	second := s.enqueue("", `{"order_id":"A-1"}`)
	s.checkAll([]scenario{
		{request: "GET /search?q=A-1", status: 200, has: parts("2 messages in 2 traces", row(second), row(id), "/traces/"+traceID+"?q=A-1")},
		{request: "GET /traces/" + traceID + "?q=A-1", status: 200, has: parts("1 other trace", hopOf(id))},
		{request: "GET /api/v1/traces/12", status: 404, has: parts("32 hex digits")},
		{request: "GET /api/v1/traces/" + strings.Repeat("0", 32), status: 404, has: parts("no stored message")},
		{request: "GET /api/v1/traces/" + traceID + "?message=x", status: 400, has: parts("not a message")},
	})

	failed := trace.Messages[slices.IndexFunc(trace.Messages, func(m messageJSON) bool { return m.Channel == "erp" })].ID
	asViewer := s.as(auth.Viewer)
	before := len(s.auditLog("").Entries)
	for page, has := range map[string]string{
		"/traces/" + traceID: "failed at partner in erp/out.", "/api/v1/traces/" + traceID: "failed at partner in erp/out.",
		"/messages/" + failed: "It stopped at <b>partner</b>", "/search?q=A-1": row(id),
	} {
		s.check(scenario{request: "GET " + page, headers: asViewer, status: 200, has: parts(has),
			lacks: parts("refuse", "said no", "wrapped", "POST /orders", "Download", "Edit a copy")})
	}
	if after := len(s.auditLog("").Entries); after != before+4 {
		t.Errorf("a viewer's 4 pages made %d entries in the audit log", after-before)
	}
	s.check(scenario{request: "GET /api/v1/audit", status: 200, has: parts("view a trace", "trace "+traceID, "view a message", "message "+id)})
}

func TestTraceOfABigSplitIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: processes 3,000 messages")
	}
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue}
- {name: cut, type: split, by: lines}
- {name: parts, type: queue, mode: batch, fields: {part: .n}}
- {name: partner, type: partner}
- {name: last, type: queue, mode: batch}
`)
	const size = 1500
	var body strings.Builder
	for n := range size {
		fmt.Fprintf(&body, `{"n":"p-%d"}`+"\n", n)
	}
	id := s.enqueue("", strings.Replace(body.String(), "p-500", "refuse", 1))
	enginetest.AwaitCounts(t, s.node.MustQueue(t, "orders", "last"), counts{Processed: size - 1})
	traceID := s.message(id).TraceID
	trace := s.trace(traceID)
	if len(trace.Messages) != 25 || !trace.More || len(trace.LeftOut) != 1 || trace.LeftOut[0].Count != 975 ||
		!strings.Contains(trace.Where, "Of those 999: 1 errored, 998 processed") {
		t.Errorf("the trace has %d messages, leaves out %v, and says %q", len(trace.Messages), trace.LeftOut, trace.Where)
	}
	s.checkAll([]scenario{
		{request: "GET /search?q=" + traceID, status: 200,
			has: parts("failed at partner", hopOf(id), "975 more messages left out, and others not looked at")},
		{request: "GET /messages/" + id, status: 200, has: parts(`id="failed-part"`, "is errored")},
		{request: "GET /search?q=p-1400", status: 200,
			has: parts("It was processed in orders/last.", hopOf(id), ">match<", "orders / last", "left out", "p-1400")},
	})
}

func TestHistorySaysWhichBodyWasSent(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue}
- {name: first, type: file-write, path: `+t.TempDir()+`/1}
- {name: shape, type: shape}
- {name: second, type: file-write, path: `+t.TempDir()+`/2}
- {name: again, type: shape}
- {name: partner, type: partner}
`)
	id := s.enqueue("", `"refuse"`)
	page := "/messages/" + id
	expect := func(attempt int, want string) {
		t.Helper()
		s.awaitText(page, fmt.Sprint("Attempt ", attempt))
		var sent string
		for _, step := range s.message(id).History {
			if step.Body != "" {
				sent += " " + string(step.Body)
			}
		}
		if sent != want {
			t.Errorf("after attempt %d the bodies are%s, want%s", attempt, sent, want)
		}
	}
	expect(1, " received sent final")
	s.check(scenario{request: "GET " + page, status: 200, has: parts("as it reached first", "as it reached second", "as it reached partner")})
	s.submit(page, "resume", nil)
	expect(2, " received sent final final")
	s.submit(page, "restart", nil)
	expect(3, " received sent sent sent received sent final")
}

func TestBodiesSwitchAndCompare(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	page := "/messages/" + s.enqueue("", `{"a":"<b>"}`)
	long := "/messages/" + s.enqueue("", "["+strings.Repeat("1,", 100_000)+"1]")
	s.await(counts{Processed: 2})
	s.checkAll([]scenario{
		{request: "GET " + page + "?as=text", status: 200, has: parts("as=text&amp;show=changes#bodies", html.EscapeString(`{"a":"<b>"}`))},
		{request: "GET " + page + "?as=hex", status: 200, has: parts("7b 22 61 22", "7b 22 77 72")},
		{request: "GET " + page + "?show=changes", status: 200, has: parts(`"removed">- .a: &#34;&lt;b&gt;`, `"added">&#43; .wrapped`),
			lacks: parts("only the start")},
		{request: "GET " + long + "?show=changes", status: 200, has: parts(`"removed"`, "only the start")},
		{request: "GET " + page + "?as=" + url.QueryEscape("<b>"), status: 400, has: parts("formatted, text or hex")},
	})
}

func TestMessagePageActsOnOneMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	delayed := "/messages/" + s.enqueue("", "later")
	stuck := s.enqueue("", "outage")
	s.awaitText("/messages/"+stuck, "Skip the message")
	s.check(scenario{request: "GET " + delayed, status: 200, has: parts("Retry now"), lacks: parts("Skip the message", "Purge")})
	s.submit("/messages/"+stuck, "skip-"+stuck, url.Values{"note": {"stuck"}})
	s.acceptsAll.Store(true)
	s.awaitText(s.submit(delayed, "retry-now", nil), "Attempt 2")
	s.await(counts{Processed: 1, Shelved: 1})
	s.check(scenario{request: "GET /messages/" + stuck, status: 200, has: parts("Export", "Copy to a queue", "Purge", "Edit a copy"),
		lacks: parts("Retry now")})
	s.check(scenario{request: "GET " + delayed, status: 200, has: parts("retried", "by admin")})
}
