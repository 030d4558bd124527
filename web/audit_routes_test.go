package web

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// plantedText matches the text that is in every part of one message, and of no other.
var plantedText = regexp.MustCompile(`qx[a-z]+?xq`)

// summaryPages may show less of a message than they have read, and the audit log then lists it all the same.
var summaryPages = []string{"/flow", "/jobs/{id}"}

// plantContent stores a message for each outcome, and returns their ids by their planted texts.
func plantContent(t *testing.T) (*site, map[string]string) {
	partner := enginetest.Script(func(_ context.Context, m *devices.Message) devices.Result {
		text := m.Key
		m.SetBody([]byte(`{"final":"` + text + `"}`))
		m.Record(devices.Exchange{Protocol: devices.HTTP, Code: 422, Request: "POST /" + text, Status: "422", Reply: []byte(text)})
		return map[string]devices.Result{
			"qxpassxq": devices.Pass(), "qxfailxq": devices.Fail(errors.New("no to " + text)), "qxfilterxq": devices.Filter(text),
			"qxdelayxq": devices.Delay(time.Now().Add(time.Hour)), "qxoutagexq": devices.Cancel(errors.New("down at " + text)),
		}[text]
	})
	s := newHoldingSite(t, partner)
	ids := map[string]string{}
	body := func(text string) string { return fmt.Sprintf(`{"order_id":%q,"kind":"planted"}`, text) }
	for _, text := range []string{"qxpassxq", "qxfailxq", "qxfilterxq", "qxdelayxq"} {
		ids[text] = s.enqueue(text, body(text))
	}
	s.await(counts{Processed: 1, Errored: 1, Filtered: 1, Delayed: 1})
	// The page of a job that tries one message quotes its new reason.
	s.check(scenario{request: "POST " + apiStore + "/actions", body: `{"action":"requeue","filter":{"state":"errored"},"limit":1}`, status: 202})
	s.awaitText(route.APIRoot+"/jobs/1", "finished_at")
	s.await(counts{Processed: 1, Errored: 1, Filtered: 1, Delayed: 1})
	ids["qxoutagexq"] = s.enqueue("qxoutagexq", body("qxoutagexq"))
	s.awaitText(apiStore, "qxoutagexq")
	s.awaitText(route.APIRoot+"/events", "qxoutagexq")
	return s, ids
}

// requestsFor returns requests for a route, each as a target and a body. No request has a planted text.
func requestsFor(rt route.Route, ids map[string]string, trace string) (requests [][2]string) {
	failed := ids["qxfailxq"]
	pathIDs := []string{""}
	queries := []string{""}
	switch {
	case strings.Contains(rt.Pattern, "/traces/{id}"):
		pathIDs = []string{trace}
	case strings.Contains(rt.Pattern, "{id}"):
		pathIDs = []string{failed, ids["qxoutagexq"], ids["qxpassxq"]}
	case rt.Method == http.MethodPost:
		queries = []string{"", "copy=" + failed}
	case strings.Contains(rt.Pattern, queuePattern), slices.Contains(rt.Query, "q"), rt.Pattern == "/search":
		queries = []string{"", "state=errored", "q=planted", "q=" + trace, "format=csv", "copy=" + failed, "action=requeue&id=" + failed}
	}
	body := ""
	switch {
	case strings.HasSuffix(rt.Pattern, "/jq"):
		queries = []string{"", "jq=."}
		body = `{"jq":"."}`
	case rt.Method == http.MethodPost && strings.HasSuffix(rt.Pattern, "/dry-run"):
		body = `{"action":"requeue","ids":["` + failed + `"]}`
	}
	for _, id := range pathIDs {
		for _, query := range queries {
			if !strings.HasPrefix(rt.Pattern, route.APIRoot) || checkQuery(query, rt.Query) == nil {
				requests = append(requests, [2]string{fillPattern(rt.Pattern, id) + "?" + query, body})
			}
		}
	}
	return requests
}

// disclosedTo returns the ids that the audit log lists as seen or exported from an address.
func (s *site) disclosedTo(address netip.Addr) (ids []string) {
	for _, e := range s.auditLog("address=" + address.String()).Entries {
		for _, m := range e.Messages {
			if m.Use == account.Seen || m.Use == account.Exported {
				ids = append(ids, expandRanges(m.Ranges)...)
			}
		}
	}
	return ids
}

func TestARefusedPageHasOneEntryForTheRefusalAndOneForWhatItShows(t *testing.T) {
	t.Parallel()
	s, ids := plantContent(t)
	s.check(scenario{request: "GET " + store + "?q=x", headers: s.as(auth.Viewer), status: 403, has: parts("qxfailxq")})
	s.check(scenario{request: "GET /search?q=" + ids["qxpassxq"], headers: s.as(auth.Viewer), status: 200, has: parts(`id="numbered"`)})
	s.wantAudit("user=viewer", "viewer list messages refused", "viewer list messages done seen:"+ids["qxfailxq"])
}

func TestEveryRouteThatShowsAMessageIsFoundByItsID(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: requests every route as every role")
	}
	t.Parallel()
	s, ids := plantContent(t)
	trace := decode[object](t, s.check(scenario{request: "GET " + route.APIRoot + "/messages/" + ids["qxfailxq"], status: 200}))["trace_id"]
	routes := slices.DeleteFunc(s.routes(), func(rt route.Route) bool { return isForTools(rt.Pattern) && rt.Pattern != metricsPath })
	// The routes that change messages come last. The very last makes a copy, which has its original's planted text.
	turn := func(rt route.Route) string { return fmt.Sprint(rt.Method, slices.Contains(rt.Query, "copy")) }
	slices.SortStableFunc(routes, func(a, b route.Route) int { return strings.Compare(turn(a), turn(b)) })

	// Each request has its own address, so that no other request's entry can stand in for it.
	address := netip.MustParseAddr("10.0.0.0")
	showing := map[string]bool{}
	for _, rt := range routes {
		for _, request := range requestsFor(rt, ids, fmt.Sprint(trace)) {
			for role := max(rt.MinRole, auth.Viewer); role <= auth.Administrator; role++ {
				address = address.Next()
				r := httptest.NewRequest(rt.Method, request[0], strings.NewReader(request[1]))
				r.RemoteAddr = netip.AddrPortFrom(address, 1).String()
				r.Header.Set("Authorization", "Bearer "+s.tokenFor(role))
				w := httptest.NewRecorder()
				s.ServeHTTP(w, r)

				shown := map[string]bool{}
				for _, text := range plantedText.FindAllString(strings.ToLower(fmt.Sprint(w.Header(), w.Body)), -1) {
					shown[ids[text]] = true
					showing[rt.Method+" "+rt.Pattern] = true
				}
				for id := range shown {
					entries := s.auditLog("message=" + id + "&address=" + address.String()).Entries
					if len(entries) != 1 || entries[0].User != role.String() {
						t.Errorf("%s %s shows message %s to the %s, and the audit log has %+v", rt.Method, request[0], id, role, entries)
					}
				}
				for _, id := range s.disclosedTo(address) {
					if !shown[id] && rt.Method == http.MethodGet && !slices.Contains(summaryPages, rt.Pattern) {
						t.Errorf("%s %s does not show message %s to the %s, but the audit log says so", rt.Method, request[0], id, role)
					}
				}
			}
		}
	}
	if len(showing) < 30 {
		t.Errorf("only these routes showed a message, so the test proves little: %q", slices.Sorted(maps.Keys(showing)))
	}
}

func TestAQueuesHealthIsAuditedIfItQuotesAMessage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var last string
	for n := range 5 {
		last = s.enqueue(fmt.Sprint("key-", n), `{"do":"refuse"}`)
	}
	s.await(counts{Errored: 5})
	s.check(scenario{request: "GET " + apiStore, headers: s.as(auth.Operator), status: 200, has: parts("said no to key-4")})
	s.wantAudit("user=operator", "operator list messages done seen:"+last)
}
