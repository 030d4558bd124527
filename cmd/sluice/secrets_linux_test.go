package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// An echoPartner records each request as "path body", and repeats the body in its reply. The path /refuse gets a 422.
type echoPartner struct {
	url string

	mu       sync.Mutex
	requests []string
}

func newEchoPartner(t *testing.T) *echoPartner {
	p := new(echoPartner)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.requests = append(p.requests, r.URL.EscapedPath()+" "+string(body))
		p.mu.Unlock()
		switch {
		case strings.HasPrefix(r.URL.Path, "/refuse"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case strings.HasPrefix(r.URL.Path, "/busy"):
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *echoPartner) want(t *testing.T, requests ...string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.requests, requests) {
		t.Errorf("the partner got %q, want %q", p.requests, requests)
	}
}

// withPasswordChannel returns a folder with the channel, and with another that has the passwords.
func withPasswordChannel(t *testing.T, channel string, passwords ...string) string {
	other := "name: other\ndevices:\n- {name: q, type: queue}\n"
	for i, password := range passwords {
		other += fmt.Sprintf("- {name: send%d, type: http-send, url: 'http://127.0.0.1:1', auth: {basic: {user: u, password: %q}}}\n", i, password)
	}
	dir := writeChannel(t, channel)
	if err := os.WriteFile(filepath.Join(dir, "other.yaml"), []byte(other), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// A tokenUser makes requests with one API token.
type tokenUser struct {
	*process
	token string
}

func (p *process) asAdministrator() tokenUser { return tokenUser{p, token} }

func (p *process) addOperator() tokenUser {
	p.t.Helper()
	var made struct{ Secret string }
	p.asAdministrator().expect("POST /api/v1/users", `{"name":"ops","role":"operator"}`, 200)
	p.call(http.MethodPost, "/api/v1/users/ops/tokens", `{"name":"test"}`, &made)
	if made.Secret == "" {
		p.t.Fatal("the operator got no token")
	}
	return tokenUser{p, made.Secret}
}

// expect makes a request, such as "GET /", and checks its status and that the answer has the parts.
func (u tokenUser) expect(line, body string, status int, parts ...string) string {
	u.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(u.t.Context(), method, u.url+path, strings.NewReader(body))
	if err != nil {
		u.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+u.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		u.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	lacks := func(part string) bool { return !strings.Contains(string(answer), part) }
	if err != nil || response.StatusCode != status || slices.ContainsFunc(parts, lacks) {
		u.t.Fatalf("%s gave %d (%v), want %d with %q in:\n%s", line, response.StatusCode, err, status, parts, answer)
	}
	return string(answer)
}

func TestAnotherChannelsPasswordsMakeNoDuplicate(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := newEchoPartner(t)
	p := serveCapped(t, nil, withPasswordChannel(t, `
name: orders
devices:
- {name: store, type: queue, dedup: {key: .tx}}
- {name: erp, type: http-send, url: "`+partner.url+`/pay"}
`, "1234", "2024"), pgtest.URL(t))
	for _, tx := range []string{"TX-901234", "TX-902024"} {
		p.asAdministrator().expect("POST "+store+"/messages", `{"tx":"`+tx+`"}`, 201)
	}
	p.await(counts{Processed: 2})
	partner.want(t, `/pay {"tx":"TX-901234"}`, `/pay {"tx":"TX-902024"}`)
}

func TestKeysAndFieldsThatContainAPasswordAreExact(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := newEchoPartner(t)
	p := serveCapped(t, nil, withPasswordChannel(t, `
name: orders
devices:
- {name: store, type: queue, concurrency: 2, order_by: .customer, fields: {article: .article}}
- {name: erp, type: http-send, url: "`+partner.url+`/{{ $key }}"}
`, "1234"), pgtest.URL(t))
	ops := p.addOperator()
	const paused, free = `{"customer":"C-81234","article":"A-512349"}`, `{"customer":"C-1"}`
	ops.expect("POST "+store+"/keys/pause", `{"key":"C-81234"}`, 200)
	ops.expect("POST "+store+"/messages", paused, 201)
	ops.expect("POST "+store+"/messages", free, 201)
	p.await(counts{Queued: 1, Processed: 1})
	ops.expect("GET /api/v1/search?q=A-512349", "", 200, `"key":"C-81234"`, `"article":"A-512349"`, `"state":"queued"`)
	ops.expect("POST "+store+"/keys/resume", `{"key":"C-81234"}`, 200)
	p.await(counts{Processed: 2})
	partner.want(t, "/C-1 "+free, "/C-81234 "+paused)
	ops.expect("GET /api/v1/messages/1", "", 200, partner.url+"/C-81234")
}

func TestAPartThatContainsAPasswordIsExportedAndImportedExactly(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := newEchoPartner(t)
	p := serveCapped(t, nil, withPasswordChannel(t, `
name: orders
devices:
- {name: store, type: queue}
- {name: lines, type: split, by: lines}
- {name: parts, type: queue}
- {name: erp, type: http-send, url: "`+partner.url+`/book", auth: {basic: {user: u, password: postgres}}}
`, "postgres"), pgtest.URL(t))
	const parts = "/api/v1/channels/orders/queues/parts"
	ops := p.addOperator()
	ops.expect("POST "+store+"/messages", "a book on postgres\n", 201)
	p.awaitQueue("parts", counts{Processed: 1})
	file := ops.expect("GET "+parts+"/export", "", 200, `"body":"a book on postgres"`)
	ops.expect("POST "+parts+"/import", file, 200, `"stored":1`)
	p.awaitQueue("parts", counts{Processed: 2})
	partner.want(t, "/book a book on postgres", "/book a book on postgres")
}

func TestASecretInABodyIsForAdministratorsInAnyEncodingAndAfterARotation(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const secret, later = "first-s3cret-value", "/api/v1/channels/orders/queues/later"
	partner := newEchoPartner(t)
	database := pgtest.URL(t)
	channels := writeChannel(t, `
name: orders
devices:
- {name: store, type: queue}
- {name: sign, type: transform, jq: '{order: ., key: "${secret:KEY}"}', meta: {key: '"${secret:KEY}"'}}
- {name: pack, type: transform, jq: 'tojson | @base64'}
- {name: later, type: queue}
- {name: note, type: log, message: '{{ $body }}', server: true}
- {name: erp, type: http-send, url: "`+partner.url+`/refuse?copy={{ $body }}"}
`)
	p := serveCapped(t, []string{"KEY=" + secret}, channels, database)
	ops := p.addOperator()
	ops.expect("POST "+store+"/messages", "7", 201)
	p.awaitQueue("later", counts{Errored: 1})
	encoded := base64.StdEncoding.EncodeToString([]byte(`{"key":"` + secret + `","order":7}`))
	partner.want(t, "/refuse "+encoded)
	p.kill()
	shown := p.stderr.String()

	p = serveCapped(t, []string{"KEY=second-s3cret-value"}, channels, database)
	ops.process = p
	admin := p.asAdministrator()
	var list struct{ Messages []struct{ ID string } }
	p.call(http.MethodGet, later+"/messages", "", &list)
	id := list.Messages[0].ID
	search := "?q=" + url.QueryEscape(encoded[:6])

	for _, refused := range [][2]string{
		{"GET /api/v1/messages/1/body?version=final"}, {"POST /api/v1/messages/1/jq", `{"jq":"$meta","version":"final"}`},
		{"GET /api/v1/messages/" + id + "/body"}, {"GET /messages/" + id + "/body"}, {"GET /api/v1/messages/" + id + "/test.yaml"},
		{"POST /api/v1/messages/" + id + "/jq", `{"jq":"."}`}, {"POST " + later + "/send", `{"copy_of":"` + id + `"}`},
		{"GET /channels/orders/queues/later/send?copy=" + id},
	} {
		shown += ops.expect(refused[0], refused[1], 403, "restricted", "administrator")
	}
	for page, part := range map[string]string{
		"/api/v1/messages/1/body":                  "7",
		"/api/v1/messages/1/test.yaml":             "status: 422",
		"/api/v1/messages/1":                       `"restricted":true`,
		"/api/v1/messages/" + id:                   "422 Unprocessable Entity; details are shown to administrators",
		"/messages/1?show=changes":                 "is shown to administrators",
		"/messages/1/jq?version=final&jq=$meta":    "restricted",
		"/messages/" + id:                          "Restricted.",
		"/api/v1/events":                           "node.started",
		later + "/errors":                          "422",
		later + "/export":                          `"withheld_messages":1`,
		later + "/export?q=absent":                 `"withheld_messages":1`,
		later + "/export?format=csv":               "errored",
		later + "/messages" + search:               `"messages":[],`,
		later + "/messages/count" + search:         `{"count":0,"at_least":false,"unsearched":1}`,
		later + "/messages/count?q=absent":         `{"count":0,"at_least":false,"unsearched":1}`,
		later + "/messages/count?reason=eyJ":       `"count":0`,
		"/channels/orders/queues/later?q=anything": "Not searched: 1 restricted message",
	} {
		shown += ops.expect("GET "+page, "", 200, part)
	}
	purge := `{"action":"purge","filter":{"state":"errored","q":"` + encoded[:6] + `"}}`
	ops.expect("POST "+later+"/actions/dry-run", purge, 200, `"count":0`, `"unsearched":1`)
	ops.expect("POST "+later+"/actions", purge, 202)
	enginetest.Eventually(t, func() error {
		if job := ops.expect("GET /api/v1/jobs/1", "", 200); !strings.Contains(job, `"state":"done"`) {
			return fmt.Errorf("the job is %s", job)
		}
		return nil
	})
	ops.expect("POST "+later+"/import", ops.expect("GET "+later+"/export", "", 200), 400, "have an administrator export it")
	if strings.Contains(shown, secret) || strings.Contains(shown, encoded[:24]) {
		t.Errorf("an operator was shown the secret in:\n%s", shown)
	}

	admin.expect("GET /api/v1/messages/"+id, "", 200, secret, `"reply":"`+encoded)
	admin.expect("GET "+later+"/messages/count"+search, "", 200, `"count":1`)
	file := admin.expect("GET "+later+"/export", "", 200, `"restricted":true`, `"body":"`+encoded+`"`)
	admin.expect("POST "+later+"/import", file, 200, `"stored":1`)
	admin.expect("POST "+later+"/send", `{"copy_of":"`+id+`"}`, 201)
	p.awaitQueue("later", counts{Errored: 2, Shelved: 1})
	ops.expect("GET "+later+"/export", "", 200, `"withheld_messages":3`)
}

// tablesWith returns those of Sluice's tables that contain the text, as text or as bytes.
func tablesWith(t *testing.T, database, text string) (found []string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	rows, _ := conn.Query(t.Context(), `SELECT tablename FROM pg_tables WHERE schemaname = 'sluice'`)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range tables {
		var holds bool
		sql := `SELECT EXISTS (SELECT FROM sluice.` + table + ` t WHERE strpos(t::text, $1) > 0 OR strpos(t::text, $2) > 0)`
		if err := conn.QueryRow(t.Context(), sql, text, fmt.Sprintf("%x", text)).Scan(&holds); err != nil {
			t.Fatal(err)
		}
		if holds {
			found = append(found, table)
		}
	}
	return found
}

func TestErasingABodyLeavesNothingThatCameFromIt(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := newEchoPartner(t)
	database := pgtest.URL(t)
	p := serveCapped(t, nil, writeChannel(t, `
name: orders
devices:
- {name: store, type: queue, delete_body_on: [processed, filtered, errored, shelved], fields: {way: .way}}
- {name: copy, type: transform, meta: {patient: .patient}}
- {name: note, type: log, message: 'seen {{ .patient }}'}
- {name: condition, type: filter, keep: 'if .way == "condition" then .patient else true end'}
- {name: sort, type: filter, keep: '.way != "filter"', reason: 'not for {{ .patient }}'}
- {name: code, type: script, source: 'if (msg.body.way == "script") throw new Error(msg.body.patient)'}
- {name: erp, type: http-send, url: "`+partner.url+`/{{ .way }}/{{ .patient }}"}
`), database)
	admin := p.asAdministrator()
	for _, way := range []string{"pass", "condition", "filter", "script", "refuse", "busy"} {
		admin.expect("POST "+store+"/messages", `{"way":"`+way+`","patient":"Zqzq"}`, 201)
	}
	p.await(counts{Processed: 1, Filtered: 1, Errored: 3, Queued: 1})
	enginetest.Eventually(t, func() error {
		if events := admin.expect("GET /api/v1/events", "", 200); !strings.Contains(events, "device.unhealthy") {
			return fmt.Errorf("the events are %s", events)
		}
		return nil
	})
	admin.expect("GET /api/v1/messages/6", "", 200, "seen Zqzq")
	admin.expect("POST /api/v1/messages/6/skip", "{}", 200)
	p.await(counts{Processed: 1, Filtered: 1, Errored: 3, Shelved: 1})
	if tables := tablesWith(t, database, "Zqzq"); tables != nil {
		t.Errorf("the name is still in %v", tables)
	}
	admin.expect("GET /api/v1/messages/5", "", 200, `"way":"refuse"`, `"reason":"422 Unprocessable Entity; details were erased with the body"`)
}

func TestShelvingInAnErasingQueueSaysThatItIsFinal(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	partner := newEchoPartner(t)
	p := serveCapped(t, nil, writeChannel(t, `
name: orders
devices:
- {name: store, type: queue, delete_body_on: [shelved]}
- {name: erp, type: http-send, url: "`+partner.url+`/{{ $body }}"}
`), pgtest.URL(t))
	ops := p.addOperator()
	ops.expect("POST "+store+"/messages", "refuse", 201)
	ops.expect("POST "+store+"/messages", "busy", 201)
	const queue = "/channels/orders/queues/store"
	for _, path := range []string{"/messages/1", "/messages/2", queue, queue + "/actions?action=shelve&id=1"} {
		enginetest.Eventually(t, func() error {
			page := ops.expect("GET "+path, "", 200)
			if !strings.Contains(page, "This is final.") || strings.Contains(page, "shelved, and the messages behind it continue. It can be requeued") {
				return fmt.Errorf("%s does not say that shelving is final:\n%s", path, page)
			}
			return nil
		})
	}
	ops.expect("POST "+store+"/actions/dry-run", `{"action":"shelve","ids":["1"]}`, 200, `"erases":true`)
}
