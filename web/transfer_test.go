package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestExport(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	const export = "GET " + apiStore + "/export"
	s.check(scenario{request: export, status: 200, has: parts(`{"sluice_export":1,"channel":"orders"`, `{"end":true,"messages":0}`)})
	ids := s.seed()
	s.enqueue("=cmd()", "\xff\x00")
	s.checkAll([]scenario{
		{request: export, status: 200, wantHeaders: headers{"Content-Type": linesType, "Sluice-Expected-Messages": "5"},
			has:   parts(`"key":"ann"`, `\"z\":12345678901234567890.10`, `"key":"bob"`, `"body":"later"`, `"body_base64":"/wA="`, `"messages":5`),
			lacks: parts("wrapped")},
		{request: "GET " + store + "/export?state=errored", status: 200, has: parts("said no to bob", `"messages":1`)},
		{request: export + "?q=skip&field.order_id=A-3", status: 200, has: parts("A-3", `"messages":1`)},
		{request: export + "?id=" + ids.filtered + "&id=" + ids.processed + "&id=" + ids.filtered, status: 200, has: parts("A-1", "A-3", `"messages":2`)},
		{request: export + "?format=csv", status: 200, has: parts("\uFEFFid,", "field.order_id\r\n", ",A-1\r\n", ",'=cmd(),"), lacks: parts("later")},
		{request: export + "?format=xml", status: 400, has: parts("jsonl or csv"), wantHeaders: headers{"Content-Disposition": ""}},
		{request: export + "?id=", status: 400},
		{request: export + "?id=999", status: 404, has: parts("no message 999")},
		{request: export + "?id=1&state=errored", status: 400, has: parts("not both")},
		{request: export + "?stat=errored", status: 400},
		{request: "GET " + route.APIRoot + "/audit", status: 200, has: parts("export messages", "jsonl: field.order_id=A-3&q=..."), lacks: parts("skip")},
	})
	asViewer, _ := s.node.As(account.Viewer).Queue("orders", "store")
	if _, err := asViewer.Export(t.Context(), record.Filter{}, nil); !errors.Is(err, errs.ErrForbidden) {
		t.Errorf("a viewer's export gives %v", err)
	}
}

// bodies is a file of the bodies from and up to the given numbers.
func bodies(from, to int) string {
	var file strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&file, "{\"body\":\"n%d.\"}\n", n)
	}
	return file.String()
}

func TestAnExportComesBackAsItWasReceived(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: in, type: tap}
- {name: shape, type: shape}
- {name: store, type: queue, delete_body_on: [filtered]}
- {name: partner, type: partner}
`)
	meta := devices.Metadata{"n": devices.Number("1.10"), "b": {Type: devices.TypeBinary, Label: "png", Data: "\x00\xff"}}
	m := enginetest.Message("s-1", "ann", "1")
	m.Meta = meta
	original := s.tap.Emit(t.Context(), m)[0].ID
	s.enqueue("", "2")
	s.enqueue("", "skip")
	s.await(counts{Processed: 2, Filtered: 1})
	file := s.check(scenario{request: "GET " + apiStore + "/export", status: 200, has: parts(`"ahead":true`, `"body":"1"`, `"erased":true`)}).Body.String()
	const post = "POST " + apiStore + "/import"
	s.checkAll([]scenario{
		{request: post, body: file, status: 200, has: parts(`{"stored":2,"duplicate":0,"skipped":1}`)},
		{request: post, body: "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n\r\n"), status: 200, has: parts(`{"stored":0,"duplicate":2,"skipped":1}`)},
		{request: post, body: strings.Replace(file, `"body":"2"`, `"body":"3"`, 1), status: 200, has: parts(`{"stored":1,"duplicate":1,`)},
		{request: post + "?run=b", body: file, status: 200, has: parts(`{"stored":2,`)},
		{request: post + "?run=b", body: file, status: 200, has: parts(`{"stored":0,`)},
		{request: post, body: "", status: 400, has: parts("the file is empty")},
		{request: post, body: file, headers: headers{"Content-Type": "multipart/form-data"}, status: 415},
	})
	s.await(counts{Processed: 7, Filtered: 1})
	page, err := s.q.Messages(t.Context(), inspect.Listing{OldestFirst: true})
	if err != nil {
		t.Fatal(err)
	}
	ahead := formatID(page.Messages[3].ID)
	direct := formatID(page.Messages[4].ID)
	again, err := s.node.Message(t.Context(), ahead)
	if err != nil || !maps.Equal(again.Meta, meta) || again.Key != "ann" || again.TraceID != page.Messages[0].TraceID {
		t.Errorf("message %s came back as %+v, %v", original, again, err)
	}
	for id, want := range map[string]string{ahead: `{"wrapped":1}`, direct: "2"} {
		if final, err := s.node.Body(t.Context(), id, true, 0); string(final) != want {
			t.Errorf("message %s left as %q (%v), want %q", id, final, err, want)
		}
	}
}

func TestAnImportResumesWhereItStopped(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: imports over 1,000 messages")
	}
	t.Parallel()
	s := newSiteWith(t, "name: orders\ndevices:\n- {name: store, type: queue, mode: batch, quota: {messages: 400}}\n")
	const post = "POST " + apiStore + "/import"
	broken := io.MultiReader(strings.NewReader(bodies(0, 600)+`{"bo`), iotest.ErrReader(io.ErrUnexpectedEOF))
	if w := s.do(post, broken, headers{
		"Authorization": "Bearer " + testToken,
	}); !strings.Contains(w.Body.String(), "line 601: the file did not arrive whole") {
		t.Errorf("a broken upload gives %s", w.Body)
	}
	s.checkAll([]scenario{
		{request: post, body: bodies(0, 700) + "oops\n" + bodies(700, 1100), status: 400,
			has: parts("line 701: this is not a JSON object", "100 stored, 600 duplicate")},
		{request: post, body: bodies(0, 1100) + bodies(0, 1), status: 200, has: parts(`{"stored":401,"duplicate":700,`)},
		{request: post, body: `{"body":"` + strings.Repeat("x", 2<<20+1) + `"}`, status: 413, has: parts("line 1: ")},
	})
	s.await(counts{Processed: 1101})
	s.check(scenario{request: "GET " + apiStore + "/export", status: 200,
		has: append(strings.Fields(strings.ReplaceAll(bodies(0, 1100)+bodies(0, 1), "{", "")), `"messages":1101`)})
}

func TestAnImportStopsAtAFullQuotaOrASynchronousFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for room in a quota")
	}
	t.Parallel()
	s := newSiteWith(t, "name: orders\ndevices:\n- {name: store, type: queue, disabled: true, quota: {messages: 2}}\n",
		"name: now\ndevices:\n- {name: q, type: queue, mode: synchronous}\n- {name: partner, type: partner}\n")
	s.checkAll([]scenario{
		{request: "POST " + apiStore + "/import", body: bodies(0, 5), status: 503, has: parts("line 3: ", "2 stored")},
		{request: "POST " + route.APIRoot + "/channels/now/queues/q/import", body: bodies(0, 1) + `{"body":"refuse"}` + "\n" + bodies(1, 2),
			status: 422, has: parts("line 2: ", "said no", "1 stored")},
	})
}

func TestAnInterruptedExportIsAFailedDownload(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: stores large bodies")
	}
	t.Parallel()
	s := newSiteWith(t, "name: orders\ndevices:\n- {name: store, type: queue, disabled: true}\n")
	for range 4 {
		s.enqueue("", strings.Repeat("x", 2<<20))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.ServeHTTP(stoppingWriter{w, s.node.StopNow}, r)
	}))
	defer server.Close()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+apiStore+"/export", nil)
	request.Header.Set("Authorization", "Bearer "+testToken)
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if file, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) || len(file) == 0 || bytes.Contains(file, []byte(`"end"`)) {
		t.Errorf("the download has %d bytes and the error %v", len(file), err)
	}
}

// A stoppingWriter stops the node once the response has begun.
type stoppingWriter struct {
	http.ResponseWriter
	stop func()
}

func (w stoppingWriter) Write(p []byte) (int, error) {
	w.stop()
	return w.ResponseWriter.Write(p)
}

func TestImportPage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSite(t)
	send := func(run, name, content string, status int, has ...string) {
		t.Helper()
		var body strings.Builder
		form := multipart.NewWriter(&body)
		if run != "" {
			_ = form.WriteField("run", run)
		}
		file, _ := form.CreateFormFile("file", name)
		_, _ = io.WriteString(file, content)
		_ = form.Close()
		s.check(scenario{request: "POST " + store + "/import", body: body.String(), headers: headers{"Content-Type": form.FormDataContentType()},
			status: status, has: has, lacks: parts("<img src=x")})
	}
	send("", "<img src=x>.jsonl", bodies(0, 2), 200, "Imported", "&lt;img src=x&gt;.jsonl", "<b>2</b> stored")
	send("", "a.jsonl", bodies(0, 2), 200, "<b>0</b> stored", "<b>2</b> duplicate")
	send("r", "a.jsonl", bodies(0, 1)+`{"<img src=x>":1}`, 400, "stopped", "Line 2: the key", "<b>1</b> stored", `value="r" checked`)
	send("r", "a.jsonl", bodies(0, 2), 200, "<b>1</b> stored", "<b>1</b> duplicate")
	send("", "", "", 400, "has no file")
	s.check(scenario{request: "GET /audit", status: 200,
		has: parts("import messages", "a.jsonl, which stopped: 1 stored", "&lt;img src=x&gt;.jsonl: 2 stored")})
	s.check(scenario{request: "GET " + route.APIRoot + "/audit?outcome=refused", status: 200, has: parts("a.jsonl, which stopped")})
	s.await(counts{Processed: 4})
}

func TestAWrittenSecretIsExportedOnlyToAdministrators(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: migrates a database and starts a node of its own")
	}
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: in, type: tap}
- {name: sign, type: transform, template: "key=${secret:SECRET}", meta: {signed: '"${secret:SECRET}"'}}
- {name: cut, type: split, by: lines}
- {name: store, type: queue}
`, `
name: spare
devices:
- {name: idle, type: queue}
- {name: check, type: filter, keep: '$body | endswith("ter2")'}
`)
	s.check(scenario{request: "POST " + apiStore + "/import", body: `{"ahead":true,"body":"1"}`, status: 200})
	s.await(counts{Processed: 1})
	s.check(scenario{request: "POST " + apiStore + "/actions", body: `{"action":"copy","to":"spare/idle","filter":{"state":"processed"}}`, status: 202})
	enginetest.AwaitCounts(t, s.node.MustQueue(t, "spare", "idle"), counts{Processed: 1})
	asOperator := s.as(auth.Operator)
	for _, queue := range []string{apiStore, route.APIRoot + "/channels/spare/queues/idle"} {
		s.check(scenario{request: "GET " + queue + "/export", status: 200, has: parts(`"restricted":true`, `"value":"hunter2"`, `"body":"key=hunter2"`)})
		file := s.check(scenario{request: "GET " + queue + "/export", headers: asOperator, status: 200,
			has: parts(`"withheld":true`, `"withheld_messages":1`), lacks: parts("hunter2")}).Body.String()
		_, rest, _ := strings.Cut(file, `{"id":"`)
		id, _, _ := strings.Cut(rest, `"`)
		for _, path := range []string{queue + "/export?format=csv", route.APIRoot + "/messages/" + id, "/messages/" + id} {
			s.check(scenario{request: "GET " + path, headers: asOperator, status: 200, lacks: parts("hunter2")})
		}
		s.check(scenario{request: "POST " + queue + "/import", body: file, status: 400, has: parts("line 2", "is restricted")})
	}
}

func TestANodeRunsTwoImportsAtATime(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for the time-out of a third import")
	}
	t.Parallel()
	s := newSite(t)
	var imports sync.WaitGroup
	var files []io.Closer
	for range 2 {
		in, out := io.Pipe()
		imports.Go(func() { s.do("POST "+apiStore+"/import", in, headers{"Authorization": "Bearer " + testToken}) })
		if _, err := io.WriteString(out, "\n"); err != nil {
			t.Fatal(err)
		}
		files = append(files, out)
	}
	third := scenario{request: "POST " + apiStore + "/import", body: `{"body":"1"}`, status: 503, has: parts("2 imports at a time")}
	s.check(third)
	for _, file := range files {
		file.Close()
	}
	imports.Wait()
	third.status = 200
	third.has = parts(`"stored":1`)
	s.check(third)
}
