package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// An editedServer is a capped server whose one channel file the test rewrites. PARTNER in a
// file stands for a partner that records each request, and refuses those to the path /broken.
type editedServer struct {
	*process
	dir, database string
	partner       *httptest.Server

	mu       sync.Mutex
	requests []string
}

func serveEdited(t *testing.T, channel string) *editedServer {
	s := &editedServer{dir: t.TempDir(), database: pgtest.URL(t)}
	s.partner = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, r.URL.Path+" "+string(body))
		if r.URL.Path == "/broken" {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	t.Cleanup(s.partner.Close)
	s.save(t, channel)
	s.process = serveCapped(t, nil, s.dir, s.database)
	return s
}

func (s *editedServer) save(t *testing.T, channel string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, "orders.yaml"), []byte(strings.ReplaceAll(channel, "PARTNER", s.partner.URL)), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (s *editedServer) post(path, body string) {
	s.t.Helper()
	if status := s.call(http.MethodPost, path, body, nil); status >= 300 {
		s.t.Fatalf("POST %s gave %d", path, status)
	}
}

// command runs the command line against the server, and returns what it wrote.
func (s *editedServer) command(exit int, args ...string) string {
	s.t.Helper()
	p := start(s.t, nil, append(args, "--url", s.url)...)
	p.wantExit(exit)
	return p.stdout.String() + p.stderr.String()
}

func (s *editedServer) awaitRequests(want ...string) {
	s.t.Helper()
	var got []string
	enginetest.Eventually(s.t, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		got = slices.Clone(s.requests)
		if len(got) < len(want) {
			return fmt.Errorf("the partner got %q, want %q", got, want)
		}
		return nil
	})
	if !slices.Equal(got, want) {
		s.t.Fatalf("the partner got %q, want %q", got, want)
	}
}

func TestARenamedQueueKeepsItsPausesAndOrder(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	channel := func(head, queue string) string {
		return head + "\ndevices:\n- {" + queue + ", type: queue, order_by: '.[0]', concurrency: 4}\n- {name: erp, type: http-send, url: PARTNER/erp}\n"
	}
	s := serveEdited(t, channel("name: orders", "name: store"))
	s.post(store+"/keys/pause", `{"key": "ann"}`)
	s.post(store+"/pause", `{}`)
	s.post("/api/v1/channels/orders/stop", `{}`)
	s.post(store+"/messages", `["ann",5]`)
	s.post(store+"/messages", `["ann",6]`)

	// Without renamed_from, SIGHUP is refused, and a start leaves the channel stopped.
	s.save(t, channel("name: orders", "name: inbox"))
	s.signal(syscall.SIGHUP)
	s.awaitLog("sluice reload --force")
	s.kill()
	s.process = serveCapped(t, nil, s.dir, s.database)
	var status queueStatus
	s.call(http.MethodGet, "/api/v1/channels/orders/queues/inbox", "", &status)
	if !strings.Contains(status.WaitingReason, "the pause of the queue orders/store would be dropped") {
		t.Fatalf("after a start the queue is %+v", status)
	}

	const inbox = "/api/v1/channels/sales/queues/inbox"
	s.save(t, channel("name: sales\nrenamed_from: orders", "name: inbox, renamed_from: store"))
	s.command(0, "reload")
	s.post(inbox+"/messages", `["ann",7]`)
	s.post(inbox+"/messages", `["bob",8]`)
	for _, step := range [][2]string{{"The channel was stopped by admin", "/api/v1/channels/sales/start"}, {"The queue was paused", inbox + "/resume"}} {
		s.call(http.MethodGet, inbox, "", &status)
		if !strings.Contains(status.WaitingReason, step[0]) || status.Counts.Queued != 4 {
			t.Fatalf("the queue is %+v, want the reason %q", status, step[0])
		}
		s.post(step[1], `{}`)
	}
	s.awaitRequests(`/erp ["bob",8]`)
	s.post(inbox+"/keys/resume", `{"key": "ann"}`)
	s.awaitRequests(`/erp ["bob",8]`, `/erp ["ann",5]`, `/erp ["ann",6]`, `/erp ["ann",7]`)
}

func TestAConfirmedReloadDoesOnlyWhatWasPreviewed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	channel := func(path string) string {
		return "name: orders\ndevices:\n- {name: store, type: queue}\n- {name: erp, type: http-send, url: PARTNER/" + path + "}\n"
	}
	s := serveEdited(t, channel("first"))
	plan := func() string {
		return regexp.MustCompile(`--plan (\S+)`).FindStringSubmatch(s.command(0, "reload", "--dry-run"))[1]
	}
	s.save(t, channel("previewed"))
	previewed := plan()
	s.save(t, channel("unseen"))
	if out := s.command(1, "reload", "--force", "--plan", previewed); !strings.Contains(out, "no longer what the preview showed") {
		t.Errorf("the refusal is %q", out)
	}
	if status := s.call(http.MethodPost, "/api/v1/reload", `{"plan": "`+previewed+`"}`, nil); status != http.StatusConflict {
		t.Errorf("the API answers %d", status)
	}
	s.post(store+"/messages", "1")
	s.awaitRequests("/first 1")

	s.save(t, channel("previewed"))
	s.command(0, "reload", "--plan", previewed)
	s.post(store+"/messages", "2")
	s.awaitRequests("/first 1", "/previewed 2")
}

func TestErrorsContinueAfterARemovedDevice(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	channel := func(middle string) string {
		return "name: orders\ndevices:\n- {name: store, type: queue}\n- {name: erp, type: http-send, url: PARTNER/erp}\n" +
			"- {name: double, type: transform, jq: '. * 2'}\n" + middle + "- {name: crm, type: http-send, url: PARTNER/crm}\n"
	}
	s := serveEdited(t, channel("- {name: old, type: http-send, url: PARTNER/broken}\n"))
	s.post(store+"/messages", "21")
	s.await(counts{Errored: 1})
	s.save(t, channel(""))
	if out := s.command(0, "reload"); !strings.Contains(out, `continue at the next device, which goes on with "crm"`) {
		t.Errorf("the reload says %q", out)
	}
	s.command(0, "messages", "requeue", "orders/store", "--from", "next", "--yes")
	s.await(counts{Processed: 1})
	s.awaitRequests("/erp 21", "/broken 42", "/crm 42")

	// The page does not show the requeue as a new start from the body as received.
	response, err := s.request(http.MethodGet, "/messages/1", "")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	if !regexp.MustCompile(`(?s)as it reached crm.{0,400}42`).Match(page) || !strings.Contains(string(page), "to the next device") {
		t.Errorf("the message's page is %s", page)
	}
}
