package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// A sink is a partner that records the path of each request that it has answered.
type sink struct {
	t   *testing.T
	url string

	mu    sync.Mutex
	paths []string
}

// newSink starts a sink. answer, unless nil, gives the status for a request's path, and may block.
func newSink(t *testing.T, answer func(path string) int) *sink {
	s := &sink{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		path := r.URL.Path[1:]
		status := http.StatusOK
		if answer != nil {
			status = answer(path)
		}
		if status == http.StatusOK {
			s.mu.Lock()
			s.paths = append(s.paths, path)
			s.mu.Unlock()
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *sink) received() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.paths)
}

// want waits for so many requests, and checks their paths and order.
func (s *sink) want(paths ...string) {
	s.t.Helper()
	enginetest.Eventually(s.t, func() error {
		if got := s.received(); len(got) < len(paths) {
			return fmt.Errorf("the partner has %v, want %v", got, paths)
		}
		return nil
	})
	if got := s.received(); !slices.Equal(got, paths) {
		s.t.Fatalf("the partner has %v, want %v", got, paths)
	}
}

// ordersWith returns the channel orders, made of the devices, each a mapping in YAML's flow style without its braces.
func ordersWith(devices ...string) string {
	return "name: orders\ndevices:\n- {" + strings.Join(devices, "}\n- {") + "}\n"
}

// reloadWith replaces the file orders.yaml in a folder, and has the server read it.
func (p *process) reloadWith(dir, channel string) {
	p.t.Helper()
	if err := os.WriteFile(filepath.Join(dir, "orders.yaml"), []byte(channel), 0o600); err != nil {
		p.t.Fatal(err)
	}
	p.post("/api/v1/reload", "")
}

// post makes a request that must succeed, and returns the id in its answer, if that has one.
func (p *process) post(path, body string) string {
	p.t.Helper()
	var answer struct{ ID, Detail string }
	if status := p.call(http.MethodPost, path, body, &answer); status >= http.StatusMultipleChoices {
		p.t.Fatalf("POST %s gives %d: %s", path, status, answer.Detail)
	}
	return answer.ID
}

// importAll stores n messages in the queue store. With runsPreQueue they go through the devices before it.
func (p *process) importAll(n int, runsPreQueue bool, body func(i int) string) {
	p.t.Helper()
	var lines strings.Builder
	for i := range n {
		line, _ := json.Marshal(map[string]any{"id": fmt.Sprint(i + 1), "body": body(i), "ahead": runsPreQueue})
		lines.Write(append(line, '\n'))
	}
	p.post(store+"/import", lines.String())
}

// A storedMessage is the part of the API's answer about a message that tests look at.
type storedMessage struct {
	State, Device, Reason, Key string
	Fields                     map[string]string
	WaitingReason              string `json:"waiting_reason"`
}

func (p *process) stored(id string) (m storedMessage) {
	p.t.Helper()
	p.call(http.MethodGet, "/api/v1/messages/"+id, "", &m)
	return m
}

// awaitWaitingReason waits until a message's waiting reason contains the text.
func (p *process) awaitWaitingReason(id, text string) {
	p.t.Helper()
	enginetest.Eventually(p.t, func() error {
		if m := p.stored(id); !strings.Contains(m.WaitingReason, text) {
			return fmt.Errorf("message %s is %+v, want a waiting reason with %q", id, m, text)
		}
		return nil
	})
}

// awaitQueue waits for the counts of one of the channel's queues, for as long as they keep changing.
func (p *process) awaitQueue(name string, want counts) {
	p.t.Helper()
	var last queueStatus
	changed := time.Now()
	for {
		var got queueStatus
		p.call(http.MethodGet, "/api/v1/channels/orders/queues/"+name, "", &got)
		switch {
		case got.Counts == want:
			return
		case got.Counts != last.Counts:
			last = got
			changed = time.Now()
		case time.Since(changed) > 2*time.Minute:
			p.t.Fatalf("the queue %s is %+v, want the counts %+v", name, got, want)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func addChannel(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
