package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// A route is a FIFO queue, an HTTP endpoint that records what it is sent, and the channel between them.
type route struct {
	t        *testing.T
	sqs      *sqstest.Server
	queueURL string
	channel  string
	// down makes the endpoint drop each connection unanswered.
	down atomic.Bool
	// delivered, if set, is called for each delivery before it is answered.
	delivered atomic.Pointer[func(r *http.Request)]

	mu           sync.Mutex
	bodies, keys []string
}

func newRoute(t *testing.T) *route {
	r := &route{t: t, sqs: sqstest.Start(t)}
	var name string
	name, r.queueURL = r.sqs.Queue(t, true, map[string]string{"VisibilityTimeout": "2"})
	endpoint := httptest.NewServer(r)
	t.Cleanup(endpoint.Close)
	r.channel = fmt.Sprintf(`
name: orders
devices:
  - {name: inbound, type: sqs-listen, queue: %s, endpoint: "%s", wait: 1s}
  - {name: store, type: queue, fields: {order_id: .order_id}}
  - {name: erp, type: http-send, url: "%s/orders/{{ .order_id }}"}
`, name, r.sqs.URL, endpoint.URL)
	return r
}

func (r *route) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil || r.down.Load() {
		panic(http.ErrAbortHandler)
	}
	r.mu.Lock()
	r.bodies = append(r.bodies, string(body))
	r.keys = append(r.keys, request.Header.Get("Idempotency-Key"))
	r.mu.Unlock()
	if hook := r.delivered.Load(); hook != nil {
		(*hook)(request)
	}
}

func (r *route) deliveries() (bodies, keys []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.bodies), slices.Clone(r.keys)
}

func (r *route) awaitDeliveries(n int) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if bodies, _ := r.deliveries(); len(bodies) < n {
			return fmt.Errorf("%d deliveries, want %d", len(bodies), n)
		}
		return nil
	})
}

func (r *route) wantDeliveries(want []string) {
	r.t.Helper()
	got, _ := r.deliveries()
	sameOrders(r.t, got, want)
}

func sameOrders(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("delivery %d is %.60s, want %.60s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%d deliveries, want %d", len(got), len(want))
	}
}

func (r *route) send(bodies []string) { r.sqs.Send(r.t, r.queueURL, "one-group", bodies...) }

func (r *route) awaitEmptySQS() {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if depth := r.sqs.Depth(r.t, r.queueURL); depth != 0 {
			return fmt.Errorf("SQS still has %d messages", depth)
		}
		return nil
	})
}

// orders are JSON that any parsing and writing again would change.
func orders(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("{ \"order_id\": %d,\r\n\t\"total\": 1.10, \"big\": 12345678901234567890123, \"note\": \"<é & 注文> %s\" }",
			i, strings.Repeat("x", i%97*20))
	}
	return all
}

func TestAThousandFIFOMessagesArriveWholeAndInOrder(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newRoute(t)
	p := serve(t, r.channel, "--database-url", pgtest.URL(t))
	r.send(orders(1000))
	p.await(counts{Processed: 1000})
	r.wantDeliveries(orders(1000))
	r.awaitEmptySQS()
	p.signal(syscall.SIGTERM)
	p.wantExit(0)
}

func TestKillsLoseNothingAndRepeatAtMostOneDeliveryEach(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const kills, perKill = 12, 60
	random := rand.New(rand.NewPCG(2, 7))
	r := newRoute(t)
	url := pgtest.URL(t)
	all := orders(kills * perKill)
	for kill := range kills {
		r.send(all[kill*perKill:][:perKill])
		before, _ := r.deliveries()
		p := serve(t, r.channel, "--database-url", url)
		if kill%2 == 0 {
			// At a random moment, which finds intake, deletes and settles under way.
			time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		} else {
			// With a delivery made and not yet answered, which is the worst moment.
			r.awaitDeliveries(len(before) + 1)
			hook := func(*http.Request) { p.kill() }
			r.delivered.Store(&hook)
			select {
			case <-p.exited:
			case <-time.After(200 * time.Millisecond):
			}
			r.delivered.Store(nil)
		}
		p.kill()
	}
	p := serve(t, r.channel, "--database-url", url)
	r.awaitEmptySQS()
	p.await(counts{Processed: len(all)})

	bodies, keys := r.deliveries()
	repeats := len(bodies) - len(all)
	t.Logf("%d kills repeated %d deliveries", kills, repeats)
	if repeats > kills {
		t.Errorf("%d kills repeated %d deliveries", kills, repeats)
	}
	sameOrders(t, slices.Compact(bodies), all)
	if distinct := len(slices.Compact(keys)); distinct != len(all) {
		t.Errorf("%d messages had %d idempotency keys", len(all), distinct)
	}
}

func TestMessagesWaitInOrderWhileTheEndpointIsDown(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newRoute(t)
	r.down.Store(true)
	p := serve(t, r.channel, "--database-url", pgtest.URL(t))
	r.send(orders(50))
	r.awaitEmptySQS()
	enginetest.Eventually(t, func() error {
		var page struct{ Messages []struct{ Attempts int } }
		p.call(http.MethodGet, store+"/messages?order=oldest&limit=2", "", &page)
		if page.Messages[0].Attempts < 4 {
			return fmt.Errorf("the first message has had %d attempts", page.Messages[0].Attempts)
		}
		if page.Messages[1].Attempts > 0 {
			t.Fatal("the second message was tried before the first was done")
		}
		return nil
	})
	if s := p.status(); s.Counts != (counts{Queued: 50}) || !strings.Contains(s.WaitingReason, "erp") {
		t.Fatalf("the queue is %+v", s)
	}
	r.down.Store(false)
	p.await(counts{Processed: 50})
	r.wantDeliveries(orders(50))
	if warnings := strings.Count(p.stderr.String(), "level=WARN"); warnings != 1 {
		t.Errorf("the outage gave %d warnings, want 1", warnings)
	}
}

func TestNothingLeavesSQSWhileTheDatabaseIsDown(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newRoute(t)
	database := pgtest.StartDedicated(t)
	all := orders(60)
	p := serve(t, r.channel, "--database-url", database.URL)
	r.send(all[:20])
	p.await(counts{Processed: 20})
	r.awaitEmptySQS()

	database.Stop(t)
	r.send(all[20:])
	p.awaitLog("the database is failing")
	// This is longer than the queue's visibility time-out.
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if depth := r.sqs.Depth(t, r.queueURL); depth != 40 {
			t.Fatalf("SQS has %d messages, want 40", depth)
		}
	}
	alive := p.call(http.MethodGet, "/healthz", "", nil)
	ready := p.call(http.MethodGet, "/readyz", "", nil)
	if alive != 200 || ready != 503 {
		t.Errorf("healthz gave %d and readyz %d", alive, ready)
	}

	database.Start(t)
	p.await(counts{Processed: 60})
	r.wantDeliveries(all)
	r.awaitEmptySQS()
}

func TestOneSignalFinishesTheDeliveryInFlightAndASecondAbortsIt(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := newRoute(t)
	url := pgtest.URL(t)
	all := orders(2)
	answer := make(chan struct{})
	hook := func(request *http.Request) {
		select {
		case <-answer:
		case <-request.Context().Done():
		}
	}
	r.delivered.Store(&hook)
	r.send(all[:1])
	p := serve(t, r.channel, "--database-url", url, "--stop-timeout", "1h")
	r.awaitDeliveries(1)
	p.signal(syscall.SIGINT)
	p.awaitLog("stopping")
	answer <- struct{}{}
	p.wantExit(0)

	r.send(all[1:])
	p = serve(t, r.channel, "--database-url", url, "--stop-timeout", "1h")
	r.awaitDeliveries(2)
	p.signal(syscall.SIGTERM)
	p.awaitLog("stopping")
	p.signal(syscall.SIGTERM)
	p.wantExit(0)

	close(answer)
	serve(t, r.channel, "--database-url", url).await(counts{Processed: 2})
	r.wantDeliveries([]string{all[0], all[1], all[1]})
}
