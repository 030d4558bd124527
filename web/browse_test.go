package web

import (
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/route"
)

func TestFiltersApplyToListsAndCounts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ids := s.seed()
	all := []string{ids.delayed, ids.filtered, ids.errored, ids.processed}
	bobs := decode[apitype.Page](t, s.check(scenario{request: "GET " + apiStore + "/messages?key=bob", status: 200}))
	second := bobs.Messages[0].ReceivedAt.Format(time.RFC3339Nano)
	for query, want := range map[string][]string{
		"": all, "state=errored": {ids.errored}, "key=ann": {ids.processed}, "key=an": nil, "key=%00%ff": nil, "key=ann&state=queued": nil,
		"reason=SAID+NO": {ids.errored}, "reason=%25": nil, "reason=%00": nil, "device=partner&state=filtered": {ids.filtered}, "device=shape": nil,
		"since=1h": all, "until=1h": nil, "since=2001-02-03+04:05&until=9999-01-01": all, "since=" + second: all[:3], "until=" + second: all[3:],
		"field.order_id=A-2&key=bob&q=refuse&reason=no&since=1d": {ids.errored},
	} {
		page := decode[apitype.Page](t, s.check(scenario{request: "GET " + apiStore + "/messages?" + query, status: 200}))
		total := decode[totalJSON](t, s.check(scenario{request: "GET " + apiStore + "/messages/count?" + query, status: 200}))
		if got := route.Map(page.Messages, func(m apitype.Summary) string { return m.ID }); !slices.Equal(got, want) ||
			total != (totalJSON{Count: int64(len(want))}) {
			t.Errorf("%s lists %v and counts %+v, want %v", query, got, total, want)
		}
	}
	viewing := s.as(auth.Viewer)
	s.checkAll([]scenario{
		{request: "GET " + store + "?key=bob", status: 200,
			has: parts(`data-refresh="2000"`, `name="id" value="`+ids.errored+`" form="bulk"`, "?key=bob&amp;total=1")},
		{request: "GET " + store + "?key=bob&total=1", status: 200, has: parts(`data-refresh=""`, "1 message in all")},
		{request: "GET " + store + "?since=yesterday", status: 400, has: parts("is a time such as", "yesterday")},
		{request: "GET " + store + "?since=1h&until=2h", status: 400, has: parts("must be earlier")},
		{request: "GET " + store + "?cursor=b", status: 400, has: parts("did not come from an earlier page")},
		{request: "GET " + store + "?key=bob", headers: viewing, status: 200, has: parts(row(ids.errored)),
			lacks: parts("said no", `name="id"`, "Body contains", ">Reason")},
		{request: "GET " + store + "?reason=no", headers: viewing, status: 403},
		{request: "GET " + apiStore + "/messages/count?q=refuse", headers: viewing, status: 403},
	})
	for _, name := range []string{"key", "device", "reason", "since", "columns", "other"} {
		body := s.do("GET "+store+"?"+name+"="+url.QueryEscape(`"><img src=x>`), nil, s.as(auth.Operator)).Body.String()
		if strings.Contains(body, "<img src=x") || !strings.Contains(body, "&lt;img src=x&gt;") {
			t.Errorf("markup in %s does not show as text:\n%s", name, body)
		}
	}

	s.check(scenario{request: "POST " + apiStore + "/actions", status: 202,
		body: `{"action":"shelve","filter":{"state":"errored","key":"bob","device":"partner","reason":"SAID","since":"` + second + `"}}`})
	s.await(counts{Processed: 1, Shelved: 1, Filtered: 1, Delayed: 1})
}

func TestAFilterSurvivesItsQuery(t *testing.T) {
	since := time.Date(2026, 3, 1, 14, 30, 0, 123456000, time.UTC)
	want := record.Filter{
		State: record.Errored, Since: since, Until: since.Add(time.Hour), Key: "a&b", Device: "d",
		Fields: map[string]string{"f": "", "g.h": "="}, Reason: " no ", Contains: []byte("\x00\xff"),
	}
	query, _ := url.ParseQuery(filterQuery(want).Encode())
	if got, err := parseFilter(query); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for _, text := range []string{"2026-03-01 14:30", "2026-03-01t14:30:00z", "2026-03-01T15:30:00+01:00", " 2026-03-01 14:30:00.000 UTC "} {
		if got, err := parseTime("since", text); err != nil || !got.Equal(since.Truncate(time.Second)) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestDisplayComesFromTheAddressTheBrowserOrTheQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, strings.Replace(ordersChannel, "fields:", "display: {columns: [latency, order_id], page_size: 3}, fields:", 1))
	ids := s.seed()
	kept := s.check(scenario{request: "GET " + store + "?display=keep&column=key&column=last_processed&limit=1&order=oldest", status: 303,
		wantHeaders: headers{"Location": store + "?columns=key%2Clast_processed&limit=1&order=oldest"}}).Header().Get("Set-Cookie")
	cookie, attributes, _ := strings.Cut(kept, ";")
	if !strings.Contains(attributes, "Path="+store+";") {
		t.Errorf("the cookie is not the queue's alone: %s", kept)
	}
	remembers := headers{"Cookie": cookie}
	from := func(page string) headers { return headers{"Cookie": cookie, "Referer": page} }
	s.checkAll([]scenario{
		{request: "GET " + store, status: 200, has: parts("Latency</th><th>order_id</th>", row(ids.errored), " ms</td>"),
			lacks: parts("<th>Key", row(ids.processed))},
		// An address that was pasted, shared or refreshed shows the same to everyone.
		{request: "GET " + store, headers: remembers, status: 200, has: parts("Latency</th><th>order_id</th>")},
		{request: "GET " + store, headers: from("https://chat.example/"), status: 200},
		{request: "GET " + store, headers: from("http://example.com/sign-in?next=x"), status: 200},
		{request: "GET " + store, headers: from("http://example.com" + store), status: 200},
		{request: "GET " + store + "?state=errored", headers: from("http://example.com/"), status: 303,
			wantHeaders: headers{"Location": store + "?columns=key%2Clast_processed&limit=1&state=errored"}},
		{request: "GET " + store + "?columns=key,last_processed&limit=1", status: 200, has: parts("<th>Key</th><th>Last processed</th>"),
			lacks: parts("Latency</th>", row(ids.filtered))},
		{request: "GET " + store + "?columns=state&limit=4", headers: remembers, status: 200, has: parts("<th>State", row(ids.processed)),
			lacks: parts("<th>Key")},
		{request: "GET " + store, headers: headers{"Cookie": displayCookie + "=columns=gone,key&limit=99999", "Referer": "http://example.com/"},
			status: 303, wantHeaders: headers{"Location": store + "?columns=key&limit=1000"}},
		{request: "GET " + store + "?display=keep&limit=2", status: 303, wantHeaders: headers{"Location": store + "?columns=~&limit=2"}},
		{request: "GET " + store + "?columns=~", status: 200, has: parts(row(ids.errored)), lacks: parts("<th>")},
		{request: "GET " + store + "?display=forget&column=key&limit=2", status: 303, wantHeaders: headers{"Location": store}},
		{request: "GET " + store + "?columns=colour", status: 400, has: parts("There is no column", "order_id")},
		{request: "GET " + store + "?display=keep&limit=1001", status: 400, has: parts("from 1 to 1000"), wantHeaders: headers{"Set-Cookie": ""}},
	})
}

// followCursors follows one kind of cursor to the end, one step to a page, and returns the ids in the list's order and the last cursor.
func (s *site) followCursors(l inspect.Listing) (ids []int64, last string) {
	s.t.Helper()
	for l.Timeout = time.Nanosecond; ; {
		page, err := s.q.Messages(s.t.Context(), l)
		if err != nil {
			s.t.Fatal(err)
		}
		found := route.Map(page.Messages, func(m record.Summary) int64 { return m.ID })
		if l.Backward() {
			ids = append(found, ids...)
			l.Cursor = page.PrevCursor
		} else {
			ids = append(ids, found...)
			last = page.PrevCursor
			l.Cursor = page.NextCursor
		}
		if l.Cursor == "" {
			return ids, last
		}
	}
}

func TestBrowsingALongQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores 8,000 messages")
	}
	t.Parallel()
	const size = 8000
	s := newSiteWith(t, disabledChannel)
	end := time.Now().Truncate(time.Second)
	arrival := func(id int64) time.Time { return end.Add(time.Duration(id-size) * time.Second) }
	execute(t, s.node.Setup.URL, fillSQL, size, time.Second, end, 0)
	s.await(counts{Queued: 80, Delayed: 80, Processed: 7360, Filtered: 160, Errored: 240, Shelved: 80})

	// The pages lead back over the same messages, in either order.
	for want, filter := range map[int]record.Filter{240: {State: record.Errored}, 8: {Key: "key-7"}, 1: {Contains: []byte(`"A-3000"`)}} {
		for _, oldestFirst := range []bool{false, true} {
			l := inspect.Listing{Filter: filter, OldestFirst: oldestFirst, Limit: 7}
			forth, last := s.followCursors(l)
			l.Cursor = last
			back, _ := s.followCursors(l)
			if len(forth) != want || len(back) < want-l.Limit || len(back) > want || !slices.Equal(back, forth[:len(back)]) {
				t.Errorf("%+v gives %v, and then back %v", l, forth, back)
			}
		}
	}

	page, err := s.q.Messages(t.Context(), inspect.Listing{Filter: record.Filter{Contains: []byte("absent")}, Timeout: time.Nanosecond})
	if err != nil || !page.Unfinished || page.Examined != 2000 || !page.Reached.Equal(arrival(6001)) || page.NextCursor != "6001" {
		t.Errorf("one step of a search gives %+v, %v", page, err)
	}
	s.check(scenario{request: "GET " + store + "?q=A-1&limit=3&cursor=1000&found=2&seen=7001", status: 200,
		has:   parts("Found 3 in 7,802 messages, back to "+humanize.Exact(arrival(199)), row("199"), "?cursor=199&amp;limit=3&amp;q=A-1"),
		lacks: parts(row("198"))})
}
