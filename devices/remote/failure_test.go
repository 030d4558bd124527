package remote_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/remote"
	"github.com/sluice-engine/sluice/internal/network/remotewire"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// A gateway stores messages, but fails every request that has one with the body "bad".
type gateway struct {
	// status is how it fails. With 0 it drops the connection.
	status int
	// always fails every request.
	always bool

	mu       sync.Mutex
	requests int
	stored   string
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	messages, _ := remotewire.Decode(request)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.requests++
	if g.always || slices.ContainsFunc(messages, func(m *devices.Message) bool { return string(m.Body()) == "bad" }) {
		if g.status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(g.status)
		return
	}
	answer := remotewire.Answer{Results: []remotewire.Result{}}
	for _, m := range messages {
		g.stored += string(m.Body())
		answer.Results = append(answer.Results, remotewire.Result{Status: remotewire.Stored})
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// send returns the kinds of the results, what was stored, and the number of requests.
func (g *gateway) send(t *testing.T, messages []*devices.Message) (kinds, stored string, requests int) {
	server := httptest.NewServer(g)
	defer server.Close()
	var all []string
	for _, result := range open(t, "to: a/b, token: "+token+", url: '"+server.URL+"'").ProcessBatch(t.Context(), messages) {
		kind := devicetest.Sort(result)
		if result.Postponed {
			kind = "later"
		}
		all = append(all, kind)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Join(all, "; "), g.stored, g.requests
}

func TestOnlyTheMessageThatCausesARequestsFailureFails(t *testing.T) {
	for status, want := range map[int][2]string{
		400: {"pass; pass; refusal; pass", "124"},
		403: {"pass; pass; doubtful; later", "12"},
		502: {"pass; pass; doubtful, transient; later", "12"},
		401: {"outage; outage; outage; outage", ""},
		503: {"outage; outage; outage; outage", ""},
		0:   {strings.Repeat("outage, unanswered; ", 3) + "outage, unanswered", ""},
	} {
		kinds, stored, _ := (&gateway{status: status}).send(t, batch("a:1", "a:2", "b:bad", "c:4"))
		if got := [2]string{kinds, stored}; got != want {
			t.Errorf("%d: got %q, want %q", status, got, want)
		}
	}
}

func TestAnUnansweredBatchIsSentAgainInParts(t *testing.T) {
	for want, messages := range map[string][]*devices.Message{
		"pass; outage, unanswered; outage, unanswered; outage": batch("a:1", "b:2", "c:bad", "d:4"),
		"unanswered; later": batch("c:bad", "d:4"),
	} {
		messages[0].Unanswered = true
		if got, _, _ := new(gateway).send(t, messages); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAReceiverThatFailsEverythingGetsFewRequests(t *testing.T) {
	for status, want := range map[int]string{400: "outage; outage; outage", 404: "doubtful; later; later", 500: "doubtful, transient; later; later"} {
		got, _, requests := (&gateway{status: status, always: true}).send(t, batch("a:1", "b:2", "c:3"))
		if got != want || requests > 3 {
			t.Errorf("%d: got %s after %d requests", status, got, requests)
		}
	}
}

func TestABadMessageInABatchIsErroredAlone(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	g := &gateway{status: http.StatusForbidden}
	server := httptest.NewServer(g)
	defer server.Close()
	node := enginetest.Start(t, enginetest.Setup{Kinds: []devices.Kind{remote.Kind()}, Channels: []string{
		"{name: out, devices: [{name: store, type: queue, mode: batch}, {name: hub, type: remote-send, to: a/b, token: " + token + ", url: '" + server.URL + "'}]}",
	}})
	q := node.MustQueue(t, "out", "store")
	if err := q.Pause(t.Context(), "test", ""); err != nil {
		t.Fatal(err)
	}
	for _, body := range []string{"1", "2", "3", "bad", "5", "6", "7"} {
		enginetest.Enqueue(t, q, "a", body)
	}
	if err := q.Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	enginetest.AwaitCounts(t, q, record.Counts{Processed: 6, Errored: 1})
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stored != "123567" {
		t.Errorf("the receiver has %s", g.stored)
	}
}
