package remote_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/remote"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/network/remotewire"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/web"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const (
	token      = "the-token-of-orders"
	adminToken = "the-token-of-the-admin"
)

// A hub is a node that serves its API over TLS, and takes bodies of up to 1MB.
type hub struct {
	*enginetest.Node
	server *httptest.Server
	// settings are those of a remote-send that feeds orders/store, as a flow mapping's entries.
	settings string
}

// A proxy handles each request before a hub's API does.
type proxy func(api http.Handler, w http.ResponseWriter, r *http.Request)

func newHub(t *testing.T, queueSettings string, through proxy) hub {
	node := enginetest.Start(t, enginetest.Setup{Options: engine.Options{MaxBody: devices.MB}, Channels: []string{
		"{name: orders, devices: [{name: store, type: queue, disabled: true, external_access: {token: " + token + "}, " + queueSettings + "}]}",
		"{name: other, devices: [{name: store, type: queue, external_access: {token: the-token-of-another}}, {name: closed, type: queue}]}",
	}})
	api, cert := web.New(node.Node, web.Options{Token: adminToken}), certtest.New(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { through(api, w, r) }))
	server.TLS, server.Config.ErrorLog = cert.Config, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	return hub{node, server, fmt.Sprintf("url: '%s/', to: orders/store, token: %s, tls: {ca_file: %s}", server.URL, token, cert.File)}
}

// stored returns the messages of orders/store, oldest first, and their bodies.
func (h hub) stored(t *testing.T) (messages []record.Summary, bodies []string) {
	t.Helper()
	page, err := h.MustQueue(t, "orders", "store").Messages(t.Context(), inspect.Listing{OldestFirst: true, Limit: 1000})
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range page.Messages {
		body, _ := h.Body(t.Context(), fmt.Sprint(m.ID), false, 0)
		bodies = append(bodies, string(body))
	}
	return page.Messages, bodies
}

func open(t *testing.T, settings string) devices.KeyKeeper {
	return devicetest.Open(t, remote.Kind(), "{"+settings+"}").(devices.KeyKeeper)
}

// batch makes messages from "key:body".
func batch(specs ...string) (messages []*devices.Message) {
	for i, spec := range specs {
		key, body, _ := strings.Cut(spec, ":")
		m := enginetest.Message("", key, body)
		m.IdempotencyKey = strconv.Itoa(i)
		messages = append(messages, m)
	}
	return messages
}

func wantOutcomes(t *testing.T, results []devices.Result, want string) {
	t.Helper()
	var got []string
	for _, r := range results {
		got = append(got, string(r.Outcome))
		if r.Permanent != (r.Outcome == devices.Failed) {
			t.Errorf("got %+v", r)
		}
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("got %+v, want %s", results, want)
	}
}

func TestTwoNodesThroughALostReply(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	var batches atomic.Int32
	h := newHub(t, "", func(api http.Handler, w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 0 && batches.Add(1) == 2 {
			api.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		api.ServeHTTP(w, r)
	})
	branch := enginetest.Start(t, enginetest.Setup{Kinds: []devices.Kind{remote.Kind()}, Channels: []string{
		"{name: out, devices: [{name: store, type: queue, mode: batch, batch: {max_count: 10}}, {name: hub, type: remote-send, " + h.settings + "}]}",
	}})
	q := branch.MustQueue(t, "out", "store")
	if err := q.Pause(t.Context(), "test", ""); err != nil {
		t.Fatal(err)
	}
	meta := devices.Metadata{
		"text": devices.Text("é\x00"), "number": devices.Number("1.50"), "json": devices.JSON(`{"a": [1]}`),
		"picture": {Type: devices.TypeBinary, Label: "png", Data: "\x89\xff"},
	}
	var ids, bodies []string
	for i := range 30 {
		bodies = append(bodies, strings.Repeat("\n\x00\xff{", i))
		m := enginetest.Message("", []string{"a", "b", ""}[i%3], bodies[i])
		m.Meta = meta
		id, _, err := q.Enqueue(t.Context(), m)
		ids = append(ids, id)
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := q.Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	enginetest.AwaitCounts(t, q, record.Counts{Processed: 30})

	arrived, got := h.stored(t)
	if n := batches.Load(); !slices.Equal(got, bodies) || n < 4 || n > 15 {
		t.Fatalf("after %d requests the hub has %q", n, got)
	}
	for i, id := range ids {
		here, _ := branch.Message(t.Context(), id)
		there, _ := h.Message(t.Context(), fmt.Sprint(arrived[i].ID))
		if there.TraceID != here.TraceID || there.Key != here.Key || !maps.Equal(there.Meta, meta) {
			t.Errorf("%+v arrived as %+v", here, there)
		}
	}
}

func TestContract(t *testing.T) {
	// A real node starts goroutines, which the check would count as the device's.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		messages, err := remotewire.Decode(request)
		if err != nil {
			t.Error(err)
		}
		var answer remotewire.Answer
		for _, m := range messages {
			answer.Results = append(answer.Results, remotewire.Result{Status: []remotewire.Status{remotewire.Stored, remotewire.Refused, remotewire.Deferred}[len(m.Body())%3]})
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	defer server.Close()
	devicetest.CheckProcessor(t, remote.Kind(), "to: a/b\ntoken: "+token+"\nurl: "+server.URL)
}

func TestFullQueueTakesWhatFitsInOrder(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	h := newHub(t, "quota: {messages: 3}", http.Handler.ServeHTTP)
	results := open(t, h.settings).ProcessBatch(t.Context(), batch("a:1", "b:2", "a:3", "b:4", ":5", "c:6", "a:7"))
	wantOutcomes(t, results, "pass pass pass cancel cancel cancel cancel")
	if _, got := h.stored(t); !slices.Equal(got, []string{"1", "2", "3"}) || !strings.Contains(results[5].Reason, "no room") {
		t.Errorf("the hub has %q, after %+v", got, results)
	}
}

func TestBadMessageFailsAloneAndStopsItsKey(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	h := newHub(t, "", http.Handler.ServeHTTP)
	large := strings.Repeat("x", int(devices.MB)+1)
	messages := batch("a:1", "a:"+large, "a:3", "b:4", "c:"+strings.Repeat(large, 6), "c:6", "d:7", "d:8", ":9")
	messages[6].SetMeta("note", devices.Text(strings.Repeat(large, 4)))
	wantOutcomes(t, open(t, h.settings).ProcessBatch(t.Context(), messages), "pass fail cancel pass fail cancel fail cancel pass")
	if _, got := h.stored(t); !slices.Equal(got, []string{"1", "4", "9"}) {
		t.Errorf("the hub has %.20q", got)
	}
}

func TestBatchShrinksToAProxysLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	h := newHub(t, "", func(api http.Handler, w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 70 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		api.ServeHTTP(w, r)
	})
	wantOutcomes(t, open(t, h.settings).ProcessBatch(t.Context(), batch("a:1", "a:2", "a:3", "a:4", "a:5")), "pass pass pass pass pass")
	if _, got := h.stored(t); strings.Join(got, "") != "12345" {
		t.Errorf("the hub has %q", got)
	}
}

func TestWrongOrAbsentRemoteCancels(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	h := newHub(t, "", http.Handler.ServeHTTP)
	check := func(settings, want string) {
		t.Helper()
		device := open(t, settings)
		results := device.ProcessBatch(t.Context(), batch("a:1", "b:2"))
		wantOutcomes(t, results, "cancel cancel")
		if err := device.(devices.Prober).Probe(t.Context()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(results[1].Reason, want) {
			t.Errorf("%s: got %+v, and %v from the probe", settings, results, err)
		}
	}
	for _, queue := range []string{"other/store", "other/closed", "absent/store"} {
		check(strings.Replace(h.settings, "orders/store", queue, 1), "401 Unauthorized: the token is not this queue's")
	}
	check(strings.Replace(h.settings, token, adminToken, 1), "401")
	withoutCA, _, _ := strings.Cut(h.settings, ", tls")
	check(withoutCA, "certificate")
	if err := open(t, h.settings).(devices.Prober).Probe(t.Context()); err != nil {
		t.Error(err)
	}

	otherServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	settings := "to: a/b, token: " + token + ", url: '" + otherServer.URL + "'"
	check(settings, "did not answer as Sluice does")
	otherServer.Close()
	check(settings, "refused")
}

func TestTheTokenOpensNothingElse(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	api := web.New(newHub(t, "", http.Handler.ServeHTTP).Node.Node, web.Options{Token: adminToken})
	const queue = "/api/v1/channels/orders/queues/store"
	for route, want := range map[string]int{
		"GET " + queue: 401, "GET " + queue + "/messages": 401, "POST " + queue + "/messages": 401, "POST " + queue + "/pause": 401,
		"GET " + queue + "/remote": 401, "GET /api/v1/channels": 401, "GET /": 303, "POST /sign-in": 403, "POST " + queue + "/remote": 400,
	} {
		method, path, _ := strings.Cut(route, " ")
		r, w := httptest.NewRequest(method, path, strings.NewReader("token="+token)), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+token)
		api.ServeHTTP(w, r)
		if w.Code != want {
			t.Errorf("%s: got %d, want %d", route, w.Code, want)
		}
	}
}

func TestSettings(t *testing.T) {
	for _, url := range []string{"'http://localhost:1'", "'http://[::1]:1'", "'http://hub.test', allow_plain_http: true"} {
		devicetest.Config(t, remote.Kind(), "{to: a/b, token: xyzzy, url: "+url+"}")
	}
	for settings, want := range map[string]string{
		"to: a/b, token: xyzzy, url: 'http://hub.test'":                     "allow_plain_http",
		"to: a/b, token: xyzzy, url: 'http://127.0.0.1.test'":               "allow_plain_http",
		"to: a/b, token: xyzzy, url: hub.test":                              "such as https://",
		"to: a/b, token: xyzzy, url: 'https://hub.test/api/v1/channels'":    "only the console's address",
		"to: a/b, token: xyzzy, url: 'http://localhost', tls: {ca_file: a}": "no certificate",
		"to: a/../b, token: xyzzy, url: 'https://hub.test'":                 "channel/queue",
		"to: a/b, token: ' ', url: 'https://hub.test'":                      "blank",
	} {
		devicetest.Refuse(t, remote.Kind(), "{"+settings+"}", want)
	}
	for settings, want := range map[string]string{
		"external_access: {token: brief}":                            "at least 16",
		"external_access: {}":                                        "required",
		"mode: synchronous, external_access: {token: " + token + "}": "stores first",
	} {
		_, findings := config.Loader{}.Parse("a.yaml", []byte("{name: a, devices: [{name: q, type: queue, "+settings+"}]}"))
		if !strings.Contains(fmt.Sprint(findings), want) {
			t.Errorf("%s: got %v", settings, findings)
		}
	}
}
