package web

import (
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/route"
)

func TestSearchSaysWhatMatched(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	long := strings.Repeat("Long", 100)
	s.tap.Emit(t.Context(),
		enginetest.Message("9F1C22AB-0000-4000-8000-00000000000A", "", `{"order_id":"Müller  "}`),
		enginetest.Message("", "", `{"order_id":"ORD-1","do":"refuse"}`),
		enginetest.Message("", "", `{"order_id":"2"}`),
		enginetest.Message("", "", `{"order_id":"`+long+` "}`))
	s.await(counts{Processed: 3, Errored: 1})
	trace := s.message("2").TraceID

	describe := func(hits []apitype.Hit) string {
		return strings.Join(route.Map(hits, func(h apitype.Hit) string { return h.ID + " " + string(h.Matched) }), ",")
	}
	// Each result is the hits, the prefix matches and the partial matches.
	for term, want := range map[string]string{
		"ord-1": "2 field||", "\u00a0ORD-1\t": "2 field||", "MÜLLER": "1 field||", long + " ": "4 field||",
		"9f1c22ab-0000-4000-8000-00000000000a": "1 source_id||",
		" " + strings.ToUpper(trace):           "2 trace_id||", "00-" + trace + "-00f067aa0ba902b7-01": "2 trace_id||",
		"1": "1 id||2 field", "2": "3 field,2 id||", "77": "||", "%": "||", "_": "||",
		"ord": "|2 field|", "MÜ": "|1 field|", "9f1c22ab-00": "|1 source_id|", trace[:28]: "|2 trace_id|", strings.ToUpper(long): "|4 field|",
	} {
		found := decode[foundJSON](t, s.check(scenario{request: "GET /api/v1/search?q=" + url.QueryEscape(term), status: 200}))
		if got := describe(found.Messages) + "|" + describe(found.PrefixMatches) + "|" + describe(found.PartialMatches); got != want {
			t.Errorf("%.40q finds %s, want %s", term, got, want)
		}
	}
	s.checkAll([]scenario{
		{request: "GET /search?q=1", status: 200, lacks: parts("processed", `id="where"`),
			has: parts("No stored message matches", "own message number", `href="/messages/1"`, "Partial matches", "errored", ">ORD-1</mark>")},
		{request: "GET /search?q=2", status: 200, has: parts("It was processed", "own message number", `href="/messages/2"`, hopOf("3")),
			lacks: parts("badge errored", "other trace")},
		{request: "GET /search?q=ord", status: 200, has: parts("No stored message matches", "Prefix matches", ">ORD-1</mark>", "said no"),
			lacks: parts(`id="where"`)},
		{request: "GET /search?q=ord", headers: s.as(auth.Viewer), status: 200, has: parts("ORD-1"), lacks: parts("said no")},
		{request: "GET /api/v1/search?q=1", headers: s.as(auth.Viewer), status: 200, has: parts("ORD-1"), lacks: parts("said no")},
		{request: "GET /traces/" + trace + "?q=2", status: 200, has: parts("<h1>Timeline</h1>")},
		{request: "GET /api/v1/search?q=%C2%A0", status: 400, has: parts("what to search for")},
	})
}

var listedID = regexp.MustCompile(`<tr id="message-(\d+)"`)

// listedIDs returns the ids in a page of a list.
func listedIDs(page string) string {
	return strings.Join(route.Map(listedID.FindAllStringSubmatch(page, -1), func(match []string) string { return match[1] }), " ")
}

func TestPastedFiltersPickTheSameMessagesEverywhere(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.enqueue("Müller", `{"order_id":"Ord 1 ","do":"refuse","items":[1,2]}`)
	s.enqueue("ann", `{"order_id": "ORD 12", "do": "refuse"}`)
	s.await(counts{Errored: 2})
	received := s.message("1").ReceivedAt
	date := received.Format(time.DateOnly)
	for filter, want := range map[string]string{
		"field.order_id= ord\u00a01": "1", "field.order_id=ord 1&key=Müller": "1", "field.order_id=ord": "",
		"reason=MÜLLER": "1", "reason=partner: the partner said no to ann ": "2", "reason=shape: the partner": "", "reason=partner:": "",
		"reason=partner the partner said no to ann": "2", "device=partner: ": "2 1", "device=:": "",
		`q="do": "refuse"`: "2 1", `q="items": [   1,   2 ] }`: "1", "q= ORD 12 ": "2", "q=ORD 1 ": "",
		"since=5 min&until=now": "2 1", "until=2 h": "", "key=Müller&since=" + date + "&until=" + date: "1",
		"key=Müller&since=" + received.Format("15:04"):                                        "1",
		"key=Müller&since=" + humanize.Exact(received) + "&until=" + humanize.Exact(received): "1",
	} {
		values, err := url.ParseQuery("state=errored&" + filter)
		if err != nil {
			t.Fatal(err)
		}
		query := values.Encode()
		if got := listedIDs(s.check(scenario{request: "GET " + store + "?" + query, status: 200}).Body.String()); got != want {
			t.Errorf("%s lists %q, want %q", filter, got, want)
		}
		wanted := strings.Fields(want)
		export := s.check(scenario{request: "GET " + store + "/export?" + query, status: 200}).Body.String()
		for _, id := range []string{"1", "2"} {
			if strings.Contains(export, `"id":"`+id+`"`) != slices.Contains(wanted, id) {
				t.Errorf("%s exports\n%s\nwant %q", filter, export, want)
			}
		}
		if len(wanted) > 0 {
			s.check(scenario{request: "GET " + store + "/actions?action=purge&filter=" + url.QueryEscape(query), status: 200,
				has: parts(humanize.Count(int64(len(wanted)), "message"))})
		}
	}
	s.check(scenario{request: "POST " + apiStore + "/actions", status: 202,
		body: `{"action":"shelve","filter":{"state":"errored","reason":"partner: THE PARTNER said no to MÜLLER","q":"\"items\": [ 1"}}`})
	s.await(counts{Errored: 1, Shelved: 1})
	s.check(scenario{request: "POST " + apiStore + "/pause", body: `{"reason":"Herr Müller asked"}`, status: 200})
	s.awaitText("/api/v1/events?q="+url.QueryEscape("HERR MÜLLER"), "queue.paused")

	s.checkAll([]scenario{
		{request: "GET " + store + "?key=ANN+", status: 200, has: parts("A key must match exactly", "&#34;ANN &#34;", `?key=ann">Try`)},
		{request: "GET " + store + "?since=2+h", status: 200, has: parts("From ", " UTC.", "Link to these exact times")},
		{request: "GET " + store + "?since=2026-03-01&until=2026-03-01", status: 200, lacks: parts("Link to these"),
			has: parts("From 2026-03-01 00:00:00.000 UTC to before 2026-03-02 00:00:00.000 UTC.")},
		{request: "GET " + store + "?state=errored&field.order_id=A+1&since=soon&q=x", status: 400, lacks: parts("No errored messages", `id="bulk"`),
			has: parts(`data-refresh=""`, `name="state" value="errored"`, `value="A 1"`, `value="soon"`, `value="x"`, `role="alert"`, "is a time such as")},
		{request: "GET " + store + "?state=lost&order=up&columns=colour&key=k", status: 400, has: parts(`name="key" value="k"`, `role="alert"`),
			lacks: parts(`value="lost"`, `value="up"`, `value="colour"`)},
		{request: "GET " + store + "?reason=no", headers: s.as(auth.Viewer), status: 403, has: parts(`id="filter"`, "needs the role operator")},
		{request: "GET /events?q=pause&since=1h&until=2h", status: 400, has: parts(`value="pause"`, `value="1h"`, `role="alert"`, "must be earlier")},
	})
}

func TestAPausedKeyIsOneThatMessagesHave(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.enqueue("ann", "{}")
	s.enqueue("bob ", "{}")
	s.await(counts{Processed: 2})
	for _, key := range []string{"ann ", "bob ", `\u00a0new`} {
		s.check(scenario{request: "POST " + apiStore + "/keys/pause", body: `{"key":"` + key + `"}`, status: 200})
	}
	form := headers{"Content-Type": "application/x-www-form-urlencoded"}
	s.checkAll([]scenario{
		{request: "GET " + apiStore + "/keys", status: 200, has: parts(`"ann"`, `"bob "`, `"new"`)},
		{request: "POST " + apiStore + "/keys/pause", body: `{"key":" "}`, status: 400, has: parts("say which key")},
		{request: "POST " + store + "/keys/pause", body: "key=ANN", headers: form, status: 400, has: parts("but some have &#34;ann&#34;")},
		{request: "POST " + store + "/keys/pause", body: "key=bob", headers: form, status: 400, has: parts("but some have &#34;bob &#34;")},
	})
	s.enqueue("ann", "{}")
	s.enqueue("other", "{}")
	s.await(counts{Processed: 3, Queued: 1})
	s.check(scenario{request: "POST " + apiStore + "/keys/resume", body: `{"key":"ann "}`, status: 200})
	s.await(counts{Processed: 4})
}

func TestPagingEndsOnPagesThatHaveMessages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, key := range []string{"other", "k", "k", "k", "k", "other"} {
		s.enqueue(key, "{}")
	}
	s.await(counts{Processed: 6})
	follow := func(page, rel string) string {
		link := regexp.MustCompile(`rel="` + rel + `" href="([^"]*)"`).FindStringSubmatch(page)
		if link == nil {
			return ""
		}
		return s.check(scenario{request: "GET " + html.UnescapeString(link[1]), status: 200}).Body.String()
	}
	for query, want := range map[string]string{"key=k&limit=2": "5 4|3 2|5 4", "key=k&limit=2&order=oldest": "2 3|4 5|2 3", "limit=3": "6 5 4|3 2 1|6 5 4"} {
		first := s.check(scenario{request: "GET " + store + "?" + query, status: 200}).Body.String()
		second := follow(first, "next")
		back := follow(second, "prev")
		if got := listedIDs(first) + "|" + listedIDs(second) + "|" + listedIDs(back); got != want {
			t.Errorf("%s has the pages %s, want %s", query, got, want)
		}
		if follow(second, "next") != "" || follow(back, "prev") != "" {
			t.Errorf("%s links to a page beyond an end", query)
		}
	}
	s.check(scenario{request: "GET " + store + "?key=k&limit=2&cursor=b6", status: 200, has: parts(row("5"), row("4")), lacks: parts(`rel="prev"`)})
}

func TestEachErrorGroupPicksExactlyItsMessages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, key := range []string{"customer Ann Smith", "customer Bo", "customer Address"} {
		s.enqueue(key, "refuse")
	}
	unreadable := enginetest.Message("", "", "not HL7")
	unreadable.Fault = "the partner said no to customer Cy"
	s.tap.Emit(t.Context(), unreadable)
	s.await(counts{Errored: 4})

	var got []string
	for _, g := range decode[apitype.ErrorGroups](t, s.check(scenario{request: "GET " + apiStore + "/errors", status: 200})).Groups {
		list := s.check(scenario{request: "GET " + store + "?" + filterQuery(filterFromJSON(g.Filter)).Encode(), status: 200})
		got = append(got, g.Device+": "+strings.TrimPrefix(g.Cause, "the partner said no to ")+": "+listedIDs(list.Body.String()))
	}
	if want := []string{"partner: customer #: 2 1", "in: customer #: 4", "partner: customer Address: 3"}; !slices.Equal(got, want) {
		t.Errorf("the groups are %q, want %q", got, want)
	}
	s.check(scenario{request: "GET " + store + "/errors", headers: s.as(auth.Viewer), status: 200, has: parts("<b>partner</b>", "<b>in</b>")})
	s.check(scenario{request: "GET /traces/" + s.message("4").TraceID, status: 200, has: parts("It failed in orders/store"), lacks: parts("at ^")})
}
