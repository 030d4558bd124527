package web

import (
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/access"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func expandRanges(ranges []idRangeJSON) (ids []string) {
	for _, r := range ranges {
		for id := cursor.ParseID(r.First); id <= cursor.ParseID(r.Last); id++ {
			ids = append(ids, formatID(id))
		}
	}
	return ids
}

// auditLines returns the matching entries, the newest first, each as in "ann list messages done seen:1-3,7".
func (s *site) auditLines(query string) []string {
	s.t.Helper()
	return route.Map(s.auditLog(query).Entries, func(e auditEntryJSON) string {
		line := e.User + " " + e.Action + " " + e.Outcome
		for _, m := range e.Messages {
			ranges := route.Map(m.Ranges, func(r idRangeJSON) string { return strings.TrimSuffix(r.First+"-"+r.Last, "-"+r.First) })
			line += fmt.Sprintf(" %s:%s", m.Use, strings.Join(ranges, ","))
		}
		return line
	})
}

func (s *site) wantAudit(query string, want ...string) {
	s.t.Helper()
	if got := s.auditLines(query); !slices.Equal(got, want) {
		s.t.Errorf("the audit log for %q has\n%q, want\n%q", query, got, want)
	}
}

// auditRows returns the rows of the audit log's download, without the headings.
func (s *site) auditRows(query string) [][]string {
	s.t.Helper()
	rows, err := csv.NewReader(s.check(scenario{request: "GET /audit/export?" + query, status: 200}).Body).ReadAll()
	if err != nil {
		s.t.Fatal(err)
	}
	return rows[1:]
}

// operator adds an operator, and returns the headers with their token.
func (s *site) operator(name string) headers {
	s.t.Helper()
	if _, err := s.accounts.AddUser(s.t.Context(), access.NewUser{Name: name, Role: account.Operator}); err != nil {
		s.t.Fatal(err)
	}
	_, secret, err := s.accounts.AddToken(s.t.Context(), name, access.NewToken{Name: "laptop"})
	if err != nil {
		s.t.Fatal(err)
	}
	return headers{"Authorization": "Bearer " + secret}
}

// importOrders stores messages with the keys k1 to kN and the orders A-1 to A-N.
func (s *site) importOrders(n int) {
	s.t.Helper()
	var file strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&file, `{"key":"k%d","body":"{\"order_id\":\"A-%d\"}"}`+"\n", i, i)
	}
	s.check(scenario{request: "POST " + apiStore + "/import", body: file.String(), status: 200})
}

func TestFiveOperatorsWhoSawAMessageAreFoundAndNoOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.execSQL(`SELECT setval('sluice.message_id', 20)`)
	s.importOrders(137)
	s.await(counts{Processed: 137})
	const id, order = "148", "A-128"
	for _, visit := range [][2]string{
		{"ann", store},
		{"bob", "/search?q=" + order},
		{"cy", store + "/export?id=" + id},
		{"di", store + "/export?format=csv&field.order_id=" + order},
		{"ed", apiStore + "/export"},
		{"flo", "/messages/48"},
	} {
		s.check(scenario{request: "GET " + visit[1], headers: s.operator(visit[0]), status: 200})
	}
	s.check(scenario{request: "GET /messages/" + id + "/body", headers: s.as(auth.Viewer), status: 403})
	s.check(scenario{request: "POST " + apiStore + "/actions", body: `{"action":"purge","ids":["148","9999"]}`, status: 202})
	s.await(counts{Processed: 136})

	s.wantAudit("message="+id,
		"admin act on messages done changed:148",
		"ed export messages done exported:21-157",
		"di export messages done exported:148",
		"cy export messages done exported:148",
		"bob search messages done seen:148",
		"ann list messages done seen:108-157",
		"admin import messages done created:21-157")
	s.wantAudit("message=+%23148&outcome=refused", "viewer download a body refused requested:148")
	s.wantAudit("message=14")
	s.wantAudit("user=Flo", "flo view a message done seen:48")
	s.wantAudit("about=48", "flo view a message done seen:48")
	s.wantAudit("about=192")
	s.wantAudit("address=192.0.2.11")
	s.wantAudit("user=flo&address=192.0.2.1&about=192.0.2.1&since=1h", "flo view a message done seen:48")
	s.wantAudit("user=flo&until=1h")
	s.checkAll([]scenario{
		{request: "GET /messages/48", status: 200, has: parts(`href="/audit?message=48"`)},
		{request: "GET /messages/48", headers: s.as(auth.Operator), status: 200, lacks: parts("/audit")},
		{request: "GET /audit?message=148", status: 200, has: parts(`href="/audit/export?message=148"`, ">ed<", "exported", "(137)", ">21<", ">157<")},
		{request: "GET /audit?message=A-1&user=ann&action=gone", status: 400, has: parts(`value="A-1"`, `value="ann"`, "selected>gone", "by its id")},
		{request: "GET /audit?since=lately", status: 400, has: parts(`value="lately"`, `role="alert"`), lacks: parts("Download")},
		{request: "GET " + route.APIRoot + "/audit?address=27", status: 400, has: parts("whole IP address")},
		{request: "GET " + route.APIRoot + "/audit?since=1h&until=2h", status: 400, has: parts("earlier")},
		{request: "GET " + route.APIRoot + "/audit?about=" + url.QueryEscape(`(\[*`), status: 200, has: parts(`"entries":[]`)},
	})
}

func TestARefreshAddsOnlyItsNewMessagesToOneEntry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	refresh := func() { s.check(scenario{request: "GET " + store, headers: s.as(auth.Viewer), status: 200}) }
	refresh()
	s.wantAudit("user=viewer")
	s.enqueue("ann", "{}")
	refresh()
	s.execSQL(`ALTER TABLE sluice.audit_message ADD CONSTRAINT broken CHECK (false) NOT VALID`)
	refresh() // it writes nothing
	s.enqueue("bob", "{}")
	s.checkAll([]scenario{
		{request: "GET " + store, headers: s.as(auth.Viewer), status: 503, lacks: parts("bob")},
		{request: "GET " + apiStore + "/export", status: 503, lacks: parts("bob"), wantHeaders: headers{"Content-Disposition": ""}},
	})
	s.execSQL(`ALTER TABLE sluice.audit_message DROP CONSTRAINT broken`)
	refresh()
	s.wantAudit("user=viewer", "viewer list messages done seen:1-2")
	s.wantAudit("action=export+messages", "admin export messages failed")

	// An entry matches a period that it lasts into.
	s.execSQL(`UPDATE sluice.audit SET at = at - interval '3h', last_at = at - interval '1h';
		UPDATE sluice.audit_message SET at = at - interval '3h'`)
	s.wantAudit("message=2&since=2h", "viewer list messages done seen:1-2")
	s.wantAudit("user=viewer&since=30m")
}

func TestAFilesNameCountsAsPartOfItsMessage(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, "name: orders\ndevices:\n- {name: store, type: queue}\n- {name: cut, type: split, by: lines}\n- {name: parts, type: queue}\n")
	s.check(scenario{request: "POST " + apiStore + "/send", body: `{"body":"a\nb\n","metadata":{"file_name":{"value":"ann.csv"}}}`, status: 201})
	s.await(counts{Processed: 1})
	const files = "GET " + route.APIRoot + "/channels/orders/queues/parts/files"
	s.check(scenario{request: files, headers: s.as(auth.Viewer), status: 200, lacks: parts("ann.csv")})
	s.check(scenario{request: files, headers: s.as(auth.Operator), status: 200, has: parts("ann.csv")})
	s.wantAudit("message=1", "operator read from the API done seen:1", "admin send a message done created:1")
}

func TestConcurrentSendsAreAllInTheirSharedEntry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	send := func() { s.check(scenario{request: "POST " + apiStore + "/messages", body: "{}", status: 201}) }
	send()
	var senders sync.WaitGroup
	for range 30 {
		senders.Go(send)
	}
	senders.Wait()
	// The node stores the ids by itself, and also when it stops.
	stored := func(n int) error {
		if s.execSQL(fmt.Sprintf(`SELECT FROM sluice.audit_message WHERE bit_count(ids) = %d`, n)) != 1 {
			return fmt.Errorf("no entry has %d messages", n)
		}
		return nil
	}
	enginetest.Eventually(t, func() error { return stored(31) })
	send()
	s.wantAudit("", "admin send a message done created:1-32")
	send()
	s.node.Stop()
	if err := stored(33); err != nil {
		t.Error(err)
	}
}

// A cuttingWriter calls cut after its first write.
type cuttingWriter struct {
	http.ResponseWriter
	cut func()
}

func (w cuttingWriter) Write(p []byte) (int, error) {
	defer w.cut()
	return w.ResponseWriter.Write(p)
}

func TestAnExportThatIsCutOffRecordsAllThatLeft(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores 1,100 messages")
	}
	t.Parallel()
	s := newSiteWith(t, "name: orders\ndevices:\n- {name: store, type: queue}\n")
	s.check(scenario{request: "POST " + apiStore + "/pause", status: 200})
	s.importOrders(1100)
	breakLog := sync.OnceFunc(func() { s.execSQL(`ALTER TABLE sluice.audit_message ADD CHECK (false) NOT VALID`) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.ServeHTTP(cuttingWriter{w, breakLog}, r) }))
	defer server.Close()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+apiStore+"/export", nil)
	request.Header.Set("Authorization", "Bearer "+testToken)
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	file, err := io.ReadAll(response.Body)
	if err == nil || !strings.Contains(string(file), `"k1"`) || strings.Contains(string(file), `"k501"`) {
		t.Errorf("the export has %d bytes, and ended with %v", len(file), err)
	}
	s.wantAudit("message=1&action=export+messages", "admin export messages failed exported:1-500")
}

func TestAJobRecordsTheMessagesThatItChanged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.seed()
	ann := s.operator("ann")
	act := func(body, want string) {
		t.Helper()
		s.check(scenario{request: "POST " + apiStore + "/actions", headers: ann, body: body, status: 202})
		enginetest.Eventually(t, func() error {
			if got := s.auditLines("user=ann&limit=1"); got[0] != "ann act on messages "+want {
				return fmt.Errorf("%s is recorded as %q, want %q", body, got, want)
			}
			return nil
		})
	}
	act(`{"action":"copy","to":"spare/idle","ids":["1","3","4"]}`, "done copied:1,3 created:5-6")
	act(`{"action":"shelve","ids":["1"]}`, "unchanged")
	act(`{"action":"move","to":"spare/idle","ids":["1","2"]}`, "done changed:2 created:7")
	act(`{"action":"requeue","filter":{"state":"filtered"}}`, "done changed:3")
	ann["Idempotency-Key"] = "once"
	act(`{"action":"purge","filter":{"state":"processed"},"per_second":5}`, "done changed:1-2")
	act(`{"action":"purge","filter":{"state":"processed"},"per_second":5}`, "unchanged")
}

func TestAnActionThatDidNothingIsRecordedAsUnchanged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ids := s.seed()
	retrying := s.enqueue("cy", "outage")
	s.awaitText(route.APIRoot+"/messages/"+retrying, "retrying")
	const channel = route.APIRoot + "/channels/orders"
	for _, sc := range []scenario{
		{request: route.APIRoot + "/messages/" + ids.errored + "/skip"},
		{request: route.APIRoot + "/messages/" + retrying + "/error"},
		{request: apiStore + "/pause"},
		{request: apiStore + "/resume"},
		{request: apiStore + "/keys/pause", body: `{"key":"a\"b"}`},
		{request: apiStore + "/keys/resume", body: `{"key":"a\"b"}`},
		{request: channel + "/stop"},
		{request: channel + "/start"},
		{request: channel + "/source/pause"},
		{request: channel + "/source/resume"},
		{request: apiStore + "/import", body: `{"body":"{}"}`},
		{request: apiStore + "/send", body: `{"body":"{}"}`},
	} {
		for _, want := range []string{access.AuditDone, access.AuditUnchanged} {
			w := s.do("POST "+sc.request, strings.NewReader(sc.body), headers{"Authorization": "Bearer " + testToken, "Idempotency-Key": "once"})
			if e := s.auditLog("limit=1").Entries[0]; w.Code >= 300 || e.Path != sc.request || e.Outcome != want {
				t.Errorf("%s gets %d and is recorded as %+v, want %s", sc.request, w.Code, e, want)
			}
			if strings.HasSuffix(sc.request, "/keys/pause") && !strings.Contains(w.Body.String(), "the partner is down") {
				t.Errorf("%s does not quote the failure: %s", sc.request, w.Body)
			}
		}
	}
	s.wantAudit("message="+ids.errored+"&action=skip+a+message", "admin skip a message done changed:2")
	// The response has the queue's health, which quotes the reason of the message that was retrying.
	s.wantAudit("outcome=unchanged&about="+url.QueryEscape(`key "a"b": ; the key was already paused`), "admin pause a key unchanged seen:"+retrying)

	s.check(scenario{request: "POST " + apiStore + "/actions", body: `{"action":"purge","ids":["1"]}`, status: 202})
	s.awaitText(route.APIRoot+"/jobs/1", "finished_at")
	s.check(scenario{request: "POST " + route.APIRoot + "/jobs/1/cancel", status: 200})
	s.wantAudit("limit=1", "admin cancel a job unchanged")
}

func TestSearchesAndRefusalsAreRecorded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.seed()
	operator, viewer := s.as(auth.Operator), s.as(auth.Viewer)
	s.checkAll([]scenario{
		{request: "GET " + store + "?q=nowhere", headers: operator, status: 200},
		{request: "GET " + store + "?q=refuse", headers: operator, status: 200},
		{request: "GET " + apiStore + "/messages/count?reason=said&since=60m", headers: operator, status: 200},
		{request: "GET " + apiStore + "/messages/count?reason=said&since=59m", headers: operator, status: 200},
		{request: "GET " + apiStore + "/messages?q=refuse", headers: viewer, status: 403},
		{request: "POST " + apiStore + "/pause", headers: viewer, status: 403},
		{request: "POST " + apiStore + "/pause", headers: viewer, status: 403},
	})
	s.wantAudit("user=operator", "operator search reasons done", "operator search bodies done seen:2", "operator search bodies done")
	s.wantAudit("user=viewer", "viewer pause a queue refused", "viewer list messages refused")
	s.wantAudit("about=nowhere")

	for id := range 2 * maxRefusals {
		s.check(scenario{request: "GET " + route.APIRoot + "/messages/" + strconv.Itoa(id) + "/body", headers: viewer, status: 403})
	}
	if got := s.auditLines("user=viewer&limit=1000"); len(got) != maxRefusals+1 || got[0] != "viewer make more requests refused" {
		t.Errorf("the refusals made %d entries, the last of them %q", len(got), got[0])
	}
}

func TestTheAuditDownloadIsCompleteAndSafe(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	entry, err := s.accounts.Record(t.Context(), account.AuditEntry{Actor: "ann", Action: "look", Detail: "=1+1", Outcome: access.AuditDone}, false)
	if err != nil {
		t.Fatal(err)
	}
	// The entry has a million consecutive messages, and then every second one of 3,000.
	s.execSQL(fmt.Sprintf(`INSERT INTO sluice.audit_message SELECT at, id, block, 'exported', ~B'0'::bit(1024)
		FROM sluice.audit, generate_series(1, 1000) block WHERE id = %d`, entry.ID))
	want := []string{"1024 to 1025023"}
	var scattered []int64
	for id := int64(2_000_000); id < 2_003_000; id += 2 {
		scattered = append(scattered, id)
		want = append(want, formatID(id))
	}
	if err := s.accounts.Extend(t.Context(), entry, account.MessageUses{account.Exported: scattered}); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, row := range s.auditRows("user=ann&since=" + time.Now().AddDate(0, 0, -2).Format(time.DateOnly)) {
		if row[3] != "ann" || row[9] != "'=1+1" || row[10] != "exported" || len(row[12]) > 32_767 {
			t.Errorf("a row is %.200q", row)
		}
		got = append(got, strings.Split(row[12], ", ")...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the download has %d ranges from %q, want %d", len(got), got[0], len(want))
	}
	for id, want := range map[string]int{"1023": 0, "1024": 1, "1025023": 1, "1025024": 0, "2000002": 1, "2000003": 0} {
		if got := len(s.auditLog("message=" + id).Entries); got != want {
			t.Errorf("message %s has %d entries, want %d", id, got, want)
		}
	}
	if m := s.auditLog("user=ann").Entries[0].Messages[0]; m.Count != 1_025_500 || m.Unlisted != m.Count-int64(len(expandRanges(m.Ranges))) {
		t.Errorf("the entry lists %+v", m)
	}
	s.wantAudit("about=user%3Dann", "admin download the audit log done")
}
