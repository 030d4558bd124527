package web

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func (s *site) auditLog(query string) auditJSON {
	s.t.Helper()
	return decode[auditJSON](s.t, s.check(scenario{request: "GET " + route.APIRoot + "/audit?" + query, status: 200}))
}

func TestTheAuditLogSaysWhoDidWhat(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := s.seed().errored
	browser := s.signedIn("ops", auth.Operator)
	s.postPairs("/sign-in", nil, "name", "ops", "password", "wrong")
	s.postPairs("/sign-in", nil, "name", "my-password-by-mistake", "password", "ops")
	for range 2 {
		wantAnswer(t, s.do("GET /messages/"+id+"/body", nil, browser), 200, "")
		wantAnswer(t, s.do("GET "+store+"/export", nil, s.as(auth.Administrator)), 200, "")
	}
	s.check(scenario{request: "POST " + route.APIRoot + "/channels/<b>/queues/store/pause", headers: s.as(auth.Operator), status: 404})
	for query, want := range map[string][]string{
		"user=OPS":                       {"ops download a body done", "ops download a body done", "ops sign in refused", "ops sign in done"},
		"action=sign+in&outcome=refused": {" sign in refused", "ops sign in refused"},
		"about=ROLE+operator":            {"admin add a user done"},
		"about=jsonl":                    {"administrator export messages done", "administrator export messages done"},
		"before=2001-01-01":              {},
	} {
		if got := route.Map(s.auditLog(query).Entries, func(e auditEntryJSON) string { return e.User + " " + e.Action + " " + e.Outcome }); !slices.Equal(got,
			want) {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
	if e := s.auditLog("user=operator").Entries[0]; e.Token == "" || e.Address != "192.0.2.1" || e.Outcome != "refused" {
		t.Errorf("the token's entry is %+v", e)
	}
	s.checkAll([]scenario{
		{request: "GET /audit", status: 200, has: parts("<option>sign in</option>", "&lt;b&gt;"), lacks: parts("/<b>", "mistake", goodPassword)},
		{request: "GET " + route.APIRoot + "/audit?cursor=x", status: 400},
		{request: "GET " + route.APIRoot + "/audit?before=lately", status: 400},
	})

	s.execSQL(`ALTER TABLE sluice.audit ADD CHECK (false) NOT VALID`)
	s.checkAll([]scenario{
		{request: "GET " + route.APIRoot + "/messages/" + id + "/body", status: 503, lacks: parts("refuse")},
		{request: "GET /messages/" + id, status: 503, lacks: parts("refuse")},
		{request: "POST " + apiStore + "/pause", status: 503},
		{request: "GET " + apiStore, status: 200, has: parts(`"paused":false`)},
	})
	wantAnswer(t, s.postPairs("/sign-in", nil, "token", testToken), 503, "")
}

func TestTheAuditLogIsPagedInBoundedStepsAndExpires(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores 12,000 entries")
	}
	t.Parallel()
	s := newSite(t)
	s.execSQL(`INSERT INTO sluice.audit (at, actor, token, address, action, path, detail, outcome)
		SELECT now() - n / 20 * interval '1 day 1 minute', 'a', '', '', 'look', '/', 'n' || n || '.', 'done' FROM generate_series(0, 11999) n`)
	walk := func(query string) (details []string, pages int) {
		for page := s.auditLog(query); ; page = s.auditLog(query + "&cursor=" + url.QueryEscape(page.NextCursor)) {
			details = append(details, route.Map(page.Entries, func(e auditEntryJSON) string { return e.Detail })...)
			pages++
			if page.NextCursor == "" {
				slices.Sort(details)
				return details, pages
			}
		}
	}
	if found, pages := walk("about=n11990."); strings.Join(found, "") != "n11990." || pages != 3 {
		t.Errorf("found %q in %d pages", found, pages)
	}
	s.execSQL(`INSERT INTO sluice.audit_message SELECT at, id, 0, 'seen', B'01'::bit(1024) FROM sluice.audit`)
	if _, err := s.node.Maintenance.Maintain(t.Context()); err != nil {
		t.Fatal(err)
	}
	if kept, _ := walk("user=a&limit=999"); len(kept) != 365*20 || len(slices.Compact(kept)) != 365*20 {
		t.Errorf("%d entries are kept, want those of 365 days", len(kept))
	}
	if kept := s.execSQL(`SELECT FROM sluice.audit_message`); kept != 365*20 {
		t.Errorf("the messages of %d entries are kept, want those of 365 days", kept)
	}
	if rows := s.auditRows("message=1"); len(rows) != 365*20 {
		t.Errorf("the download has %d entries, want those of 365 days", len(rows))
	}
}

func TestAProducersSendsAreOneEntryForEachOutcome(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	id := s.enqueue("", "original")
	for i := range 3 {
		send := "POST " + apiStore + "/messages?key=" + strconv.Itoa(i)
		s.checkAll([]scenario{
			{request: send, body: strings.Repeat("x", 3<<20), headers: s.as(auth.Operator), status: 413},
			{request: send, body: "x", headers: s.as(auth.Operator), status: 201},
			{request: send, body: "x", status: 201},
			{request: send + "&copy=" + id, body: "x", status: 201},
		})
	}
	got := route.Map(s.auditLog("action=send+a+message").Entries, func(e auditEntryJSON) string { return e.User + " " + e.Outcome })
	if want := append(slices.Repeat([]string{"admin done"}, 4), "operator done", "operator refused"); !slices.Equal(got, want) {
		t.Errorf("the entries are %q, want %q", got, want)
	}
	s.wantAudit("user=operator&outcome=done", "operator send a message done created:2,5,8")
	s.wantAudit("message="+id+"&limit=1", "admin send a message done copied:1 created:10")
}
