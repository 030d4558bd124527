package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

// An orderRecorder is an endpoint at /CUSTOMER/NUMBER that records, by customer, the numbers that it accepts.
type orderRecorder struct {
	mu       sync.Mutex
	accepted map[string][]string
	calls    atomic.Int64
}

// newOrderRecorder serves an orderRecorder that answers as status says, and returns a channel from a FIFO queue to it.
func newOrderRecorder(
	t *testing.T, queueSettings string, status func(call int64, path string) int,
) (recorder *orderRecorder, channel string, send func(customer string, n int)) {
	recorder = &orderRecorder{accepted: map[string][]string{}}
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code := status(recorder.calls.Add(1), r.URL.Path)
		customer, number, _ := strings.Cut(r.URL.Path[1:], "/")
		if code == http.StatusOK {
			recorder.mu.Lock()
			defer recorder.mu.Unlock()
			recorder.accepted[customer] = append(recorder.accepted[customer], number)
		}
		w.WriteHeader(code)
	}))
	t.Cleanup(endpoint.Close)
	sqs := sqstest.Start(t)
	name, url := sqs.Queue(t, true, map[string]string{"VisibilityTimeout": "2"})
	channel = fmt.Sprintf(`
name: orders
devices:
  - {name: inbound, type: sqs-listen, queue: %s, endpoint: "%s", wait: 1s}
  - {name: store, type: queue, %s}
  - {name: erp, type: http-send, url: "%s/{{ .customer }}/{{ .n }}", retry: {attempts: 9, initial: 5ms, max: 5ms}}
`, name, sqs.URL, queueSettings, endpoint.URL)
	return recorder, channel, func(customer string, n int) {
		bodies := make([]string, n)
		for i := range bodies {
			bodies[i] = fmt.Sprintf(`{"customer": %q, "n": %d}`, customer, i)
		}
		sqs.Send(t, url, customer, bodies...)
	}
}

// inOrder checks that a customer's first deliveries are 0 to n-1, and returns how many were repeated.
func (recorder *orderRecorder) inOrder(t *testing.T, customer string, n int) (repeats int) {
	t.Helper()
	recorder.mu.Lock()
	defer recorder.mu.Unlock()
	want := make([]string, n)
	for i := range want {
		want[i] = fmt.Sprint(i)
	}
	sameOrders(t, slices.Compact(slices.Clone(recorder.accepted[customer])), want)
	return len(recorder.accepted[customer]) - n
}

func TestEachKeyKeepsItsOrderThroughRetriesAndKills(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const customers, each, lanes, kills = 8, 40, 4, 3
	recorder, channel, send := newOrderRecorder(t, fmt.Sprint("concurrency: ", lanes), func(call int64, _ string) int {
		if call%7 == 0 {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	for c := range customers {
		send(fmt.Sprint(c), each)
	}
	url := pgtest.URL(t)
	for kill := range int64(kills) {
		p := serve(t, channel, "--database-url", url)
		enginetest.Eventually(t, func() error {
			if calls := recorder.calls.Load(); calls < (kill+1)*60 {
				return fmt.Errorf("there were only %d calls", calls)
			}
			return nil
		})
		p.kill()
	}
	serve(t, channel, "--database-url", url).await(counts{Processed: customers * each})
	repeats := 0
	for c := range customers {
		repeats += recorder.inOrder(t, fmt.Sprint(c), each)
	}
	if repeats > kills*lanes {
		t.Errorf("%d kills of %d lanes repeated %d deliveries", kills, lanes, repeats)
	}
}

func TestASynchronousFailureBlocksOnlyItsOwnFIFOGroup(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	var fixed atomic.Bool
	recorder, channel, send := newOrderRecorder(t, "mode: synchronous", func(_ int64, path string) int {
		if path == "/ailing/1" && !fixed.Load() {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	send("ailing", 4)
	send("well", 4)
	p := serve(t, channel, "--database-url", pgtest.URL(t))
	p.await(counts{Processed: 5})
	p.awaitLog("a message failed, and goes back to its source")
	recorder.inOrder(t, "ailing", 1)

	fixed.Store(true)
	p.await(counts{Processed: 8})
	if repeats := recorder.inOrder(t, "ailing", 4) + recorder.inOrder(t, "well", 4); repeats > 0 {
		t.Errorf("%d deliveries were repeated", repeats)
	}
}
