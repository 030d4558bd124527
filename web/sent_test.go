package web

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/smtptest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
	"github.com/sluice-engine/sluice/web/auth"
)

// replyingPartner returns the URL of a server that answers each request with a small JSON object.
func replyingPartner(t *testing.T) string {
	partner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"reply":"ok"}`)
	}))
	t.Cleanup(partner.Close)
	return partner.URL
}

// sentBy downloads what each step of a message sent, and returns it with the fields as "device body fields".
func (s *site) sentBy(id string) (sent []string) {
	s.t.Helper()
	for i, step := range s.message(id).History {
		text := step.Device
		if step.Body != "" {
			text += " " + s.check(scenario{request: fmt.Sprintf("GET /api/v1/messages/%s/body?step=%d", id, i), status: 200}).Body.String()
		}
		if len(step.Fields) > 0 {
			text += " " + fmt.Sprint(step.Fields)
		}
		if text != step.Device {
			sent = append(sent, text)
		}
	}
	return sent
}

// runSaved runs a saved test against a channel's text, and returns its failures.
func runSaved(t *testing.T, channel, saved string) []cases.Failure {
	t.Helper()
	dir := t.TempDir()
	name, _, _ := strings.Cut(saved[strings.Index(saved, "channel: ")+len("channel: "):], "\n")
	for name, text := range map[string]string{name: channel, "saved.test.yaml": saved} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	runner := cases.Runner{Loader: config.Loader{Kinds: builtin.Kinds()}}
	report := runner.Run(t.Context(), filepath.Join(dir, "saved.test.yaml"))
	if report.Findings != nil {
		t.Fatalf("the test has findings: %v\n%s", report.Findings, saved)
	}
	return report.Results[0].Failures
}

const everyDestination = `
name: orders
devices:
- {name: store, type: queue, mode: MODE}
- {name: lookup, type: http-send, method: GET, url: "PARTNER/customers/{{ .id }}"}
- {name: rename, type: transform, jq: '{order: .id}'}
- {name: archive, type: file-write, path: "FOLDER/orders.jsonl", append: true}
- {name: table, type: postgres, url: "DATABASE", statement: "select $1::text, $2::text", params: [.order, .]}
- {name: mail, type: mail-send, to: ann@example.com, from: sluice@example.com, subject: "Order {{ .order }}", body: "It is {{ .order }}.", SMTP}
- {name: notice, type: http-send, url: "PARTNER/notices", body: '{text: .order}'}
- {name: erp, type: http-send, url: "PARTNER/orders", pass_reply: true}
- {name: events, type: sqs-send, queue: QUEUE}
`

func TestEveryDestinationKeepsWhatItWasSent(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node and four partners")
	}
	sqstest.Setenv(t)
	sqs := sqstest.StartLocal(t)
	_, queue := sqs.Queue(t, false, nil)
	smtp := smtptest.Start(t, smtptest.Options{}).SMTP()
	for _, mode := range []string{"batch", "synchronous"} {
		channel := strings.NewReplacer("MODE", mode, "PARTNER", replyingPartner(t), "FOLDER", t.TempDir(), "DATABASE", pgtest.URL(t),
			"SMTP", fmt.Sprintf(`smtp: {server: "%s:%d", tls: none}`, smtp.Host, smtp.Port), "QUEUE", `"`+queue+`"`).Replace(everyDestination)
		s := newSiteWith(t, channel)
		id := s.enqueue("", `{"id":"A-1"}`)
		s.await(counts{Processed: 1})
		want := []string{
			"archive {\"order\":\"A-1\"}\n",
			`table {"order":"A-1"} map[$1:A-1]`,
			"mail It is A-1. map[From:sluice@example.com Subject:Order A-1 To:ann@example.com]",
			`notice {"text":"A-1"}`,
			`erp {"order":"A-1"}`,
			`events {"reply":"ok"}`,
		}
		if got := s.sentBy(id); !slices.Equal(got, want) {
			t.Errorf("in %s mode the destinations were sent\n%q, want\n%q", mode, got, want)
		}
		s.check(scenario{request: "GET /messages/" + id, status: 200, lacks: parts("as it reached lookup", "not kept"),
			has: parts("<dt>$1</dt><dd>A-1", "as mail made it", "It is A-1.", "as it reached erp", "order")})
		for _, path := range []string{"/messages/", "/api/v1/messages/"} {
			s.check(scenario{request: "GET " + path + id, headers: s.as(auth.Viewer), status: 200, lacks: parts("A-1")})
		}

		saved := s.check(scenario{request: "GET /messages/" + id + "/test.yaml", status: 200}).Body.String()
		if failures := runSaved(t, channel, saved); failures != nil {
			t.Errorf("the saved test fails: %v\n%s", failures, saved)
		}
		for old, broken := range map[string]string{
			"{order: .id}": "{order: .id, extra: 1}", "customers/{{ .id }}": "customers/{{ .id }}x", "[.order, .]": "[1, .]",
			"It is": "It was", "Order {{": "Sale {{", "{text: .order}": "{text: 1}", "pass_reply: true": "pass_reply: false",
		} {
			if runSaved(t, strings.Replace(channel, old, broken, 1), saved) == nil {
				t.Errorf("the saved test passes with %s:\n%s", broken, saved)
			}
		}
	}
}

func TestKeptRequestsFollowTheQueuesSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for each setting")
	}
	t.Parallel()
	const history = `SELECT FROM sluice.outcome WHERE history LIKE '%"replaced"%'`
	start := func(settings, secret string) (s *site, body string) {
		s = newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue, `+settings+`}
- {name: rename, type: transform, jq: '{order: .id`+secret+`}'}
- {name: erp, type: http-send, url: "`+replyingPartner(t)+`", pass_reply: true}
`)
		id := s.enqueue("", `{"id":"A-1"}`)
		s.await(counts{Processed: 1})
		return s, "GET /api/v1/messages/" + id + "/body?"
	}

	s, body := start("history_max_bytes: 12B", "")
	s.checkAll([]scenario{
		{request: body + "step=1", status: 200, has: parts(`{"order":"A-`), wantHeaders: headers{fullSizeHeader: "15",
			"Content-Disposition": `attachment; filename="message-1-sent-step-1-cut-to-12-of-15-bytes"`}},
		{request: body + "version=final", status: 200, wantHeaders: headers{fullSizeHeader: "14",
			"Content-Disposition": `attachment; filename="message-1-final-cut-to-12-of-14-bytes"`}},
		{request: body, status: 200, wantHeaders: headers{fullSizeHeader: "", "Content-Disposition": `attachment; filename="message-1-received"`}},
		{request: body + "step=0", status: 404},
		{request: body + "step=first", status: 400},
		{request: "GET /messages/1", status: 200, has: parts("Only the start was kept", "Download the start")},
	})

	s, body = start("", `, key: "${secret:SECRET}"`)
	s.checkAll([]scenario{
		{request: body + "step=1", status: 200, has: parts("hunter2")},
		{request: body + "step=1", headers: s.as(auth.Operator), status: 403},
		{request: "GET /messages/1", headers: s.as(auth.Operator), status: 200, lacks: parts("hunter2")},
		{request: "GET /messages/1/test.yaml", status: 200, has: parts("may hold a secret"), lacks: parts("hunter2")},
	})

	for _, settings := range []string{"history: errors", "delete_body_on: [processed]"} {
		s, body = start(settings, "")
		s.check(scenario{request: body + "version=final", status: 410})
		if s.execSQL(history) != 0 {
			t.Errorf("with %s, a copy of the request is stored", settings)
		}
	}
}

func TestASentBodyIsCopiedOnlyWhenARequeueDiscardsIt(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: store, type: queue}
- {name: count, type: transform, jq: '{id, attempt: $attempt, padding: ("x" * 80)}'}
- {name: erp, type: http-send, url: "`+replyingPartner(t)+`"}
`)
	id := s.enqueue("", `{"id":"A-1"}`)
	s.await(counts{Processed: 1})
	if s.execSQL(`SELECT FROM sluice.outcome WHERE history ~ '"(replaced|req)"'`) != 0 {
		t.Error("one transform and one send have stored a copy")
	}
	s.submit("/messages/"+id, "restart", nil)
	s.awaitText("/messages/"+id, "Attempt 2")
	sent := s.sentBy(id)
	if len(sent) != 2 || !strings.Contains(sent[0], `"attempt":1`) || sent[1] != strings.Replace(sent[0], `"attempt":1`, `"attempt":2`, 1) {
		t.Errorf("the two attempts sent %q", sent)
	}
}
