package sqs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/split"
	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/dev/localsqs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

type counts = record.Counts

// A testEngine is an engine on one SQS queue, whose URL is ${Q}. Its device of
// the type work fails the body "fail", filters "filter", and cancels "wait"
// until up is set.
type testEngine struct {
	*enginetest.Node
	t         *testing.T
	sqs       *sqstest.Server
	url, dead string
	tap       *enginetest.Tap
	up        atomic.Bool
	// cancels counts work's cancels, and intakes the calls of the device of the type count.
	cancels, intakes atomic.Int32

	mu     sync.Mutex
	passed []string
}

// newTestEngine makes a queue with a visibility time-out of 1 s, and a redrive
// policy unless maxReceives is 0.
func newTestEngine(t *testing.T, fifo bool, maxReceives int, unless ...sqstest.Deviation) *testEngine {
	t.Helper()
	r := &testEngine{t: t, tap: enginetest.NewTap(), sqs: sqstest.Start(t, unless...)}
	attributes := map[string]string{"VisibilityTimeout": "1"}
	if maxReceives > 0 {
		_, r.dead = r.sqs.Queue(t, fifo, nil)
		attributes["RedrivePolicy"] = r.sqs.RedrivePolicy(t, r.dead, maxReceives)
	}
	_, r.url = r.sqs.Queue(t, fifo, attributes)
	return r
}

// start runs the channels c0, c1 and so on, each given as its list of devices.
func (r *testEngine) start(options engine.Options, lists ...string) {
	r.t.Helper()
	count := enginetest.Script(func(context.Context, *devices.Message) devices.Result {
		r.intakes.Add(1)
		return devices.Pass()
	})
	setup := enginetest.Setup{Options: options, Env: map[string]string{"Q": r.url}, Kinds: []devices.Kind{
		sqs.ListenKind(), sqs.ReceiveKind(), sqs.DeleteKind(), split.Kind(), r.tap.Kind(), enginetest.Script(r.work).Kind("work"), count.Kind("count"),
	}}
	for i, list := range lists {
		setup.Channels = append(setup.Channels, fmt.Sprintf("name: c%d\ndevices:%s", i, list))
	}
	r.Node = enginetest.Start(r.t, setup)
}

func (r *testEngine) work(_ context.Context, m *devices.Message) devices.Result {
	switch body := string(m.Body()); {
	case body == "fail":
		return devices.Fail(errors.New("it is bad"))
	case body == "filter":
		return devices.Filter("it is unwanted")
	case body == "wait" && !r.up.Load():
		r.cancels.Add(1)
		return devices.Cancel(errors.New("the partner is down"))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passed = append(r.passed, string(m.Body()))
	return devices.Pass()
}

func (r *testEngine) awaitDepth(url string, want int) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if depth := r.sqs.Depth(r.t, url); depth != want {
			return fmt.Errorf("SQS has %d messages, want %d", depth, want)
		}
		return nil
	})
}

func (r *testEngine) awaitMore(counter *atomic.Int32, more int32) {
	r.t.Helper()
	want := counter.Load() + more
	enginetest.Eventually(r.t, func() error {
		if n := counter.Load(); n < want {
			return fmt.Errorf("the count is %d, want %d", n, want)
		}
		return nil
	})
}

func (r *testEngine) awaitCounts(channel, queue string, want counts) {
	r.t.Helper()
	enginetest.AwaitCounts(r.t, r.MustQueue(r.t, channel, queue), want)
}

func TestRedrivePolicyTakesOnlyWhatFailsSynchronously(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	for _, c := range []struct {
		fifo     bool
		settings string
	}{{false, "concurrency: 1"}, {false, "concurrency: 4"}, {true, "concurrency: 4, max_messages: 10"}, {true, "singleton: false"}} {
		t.Run(c.settings, func(t *testing.T) {
			t.Parallel()
			r := newTestEngine(t, c.fifo, 3, sqstest.ReordersAfterExpiry, sqstest.SharesAGroup)
			r.sqs.Send(t, r.url, "g", "1", "fail", "2", "3")
			r.start(engine.Options{}, `
- {name: in, type: sqs-listen, queue: "${Q}", wait: 1s, visibility: 10m, failure_visibility: 0s, `+c.settings+`}
- {name: q, type: queue, mode: synchronous}
- {name: work, type: work}`)
			r.awaitDepth(r.url, 0)
			r.awaitDepth(r.dead, 1)
			r.awaitCounts("c0", "q", counts{Processed: 3, Returned: 3})
			r.StopNow()
			if c.fifo && strings.Join(r.passed, "") != "123" {
				t.Errorf("passed %v", r.passed)
			}
		})
	}
}

func TestOutageDeadLettersNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	const queue, work = "\n- {name: q, type: queue, mode: synchronous}", "\n- {name: work, type: work}"
	for name, c := range map[string]struct {
		concurrency int
		rest        string
	}{"alone": {1, queue + work}, "side by side": {4, queue + work}, "ahead of the queue": {2, work + queue}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newTestEngine(t, false, 1)
			r.sqs.Send(t, r.url, "", slices.Repeat([]string{"wait"}, 6)...)
			r.start(engine.Options{}, fmt.Sprintf(`
- {name: in, type: sqs-listen, queue: "${Q}", wait: 1s, visibility: 2s, max_messages: 2, concurrency: %d}%s`, c.concurrency, c.rest))
			r.awaitMore(&r.cancels, 1)
			for began := time.Now(); time.Since(began) < 2200*time.Millisecond; {
				r.awaitMore(&r.cancels, 1)
			}
			r.up.Store(true)
			r.awaitCounts("c0", "q", counts{Processed: 6})
			r.awaitDepth(r.url, 0)
			r.awaitDepth(r.dead, 0)
		})
	}
}

const managedListener = `
- {name: in, type: sqs-listen, queue: "${Q}", wait: 1s, commit: process-managed, failure_visibility: 1s}
- {name: count, type: count}`

func TestProcessManagedMessagesStayInSQSUntilProcessingEnds(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, false, 0)
	r.sqs.Send(t, r.url, "", "good", "filter", "fail", "wait")
	// The errored message is redelivered for longer than intake would normally
	// remember its id.
	r.start(engine.Options{Remember: 2 * time.Second}, managedListener+`
- {name: q, type: queue}
- {name: on, type: branch, routes: [{to: c1/q}]}`, `
- {name: q, type: queue, concurrency: 4}
- {name: work, type: work}
- {name: last, type: queue, mode: batch}
- {name: done, type: sqs-delete, queue: "${Q}"}`)
	r.awaitDepth(r.url, 2)
	r.awaitMore(&r.intakes, 4)
	r.awaitCounts("c1", "q", counts{Processed: 1, Filtered: 1, Errored: 1, Queued: 1})
	r.awaitDepth(r.url, 2)

	shelve := operate.BulkAction{Action: record.Shelve, Filter: &record.Filter{State: record.Errored}}
	if _, err := r.MustQueue(t, "c1", "q").Act(t.Context(), shelve); err != nil {
		t.Fatal(err)
	}
	r.up.Store(true)
	r.awaitDepth(r.url, 0)
	r.awaitCounts("c0", "q", counts{Processed: 4})
	r.awaitCounts("c1", "last", counts{Processed: 2})
}

func TestDeletionOfASplitMessageDependsOnAllItsParts(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	for mode, want := range map[string]counts{"regular": {Filtered: 3, Errored: 1}, "synchronous": {Filtered: 3}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newTestEngine(t, false, 0)
			r.sqs.Send(t, r.url, "", "filter\nfilter", "filter\nfail")
			r.start(engine.Options{}, managedListener+`
- {name: split, type: split, by: lines}
- {name: q, type: queue, mode: `+mode+`}
- {name: work, type: work}
- {name: done, type: sqs-delete, queue: "${Q}"}`)
			r.awaitDepth(r.url, 1)
			r.awaitMore(&r.intakes, 2)
			status, err := r.MustQueue(t, "c0", "q").Status(t.Context())
			want.Returned = status.Counts.Returned
			if err != nil || status.Counts != want || r.sqs.Depth(t, r.url) != 1 {
				t.Errorf("the counts are %+v (%v), and SQS has %d", status.Counts, err, r.sqs.Depth(t, r.url))
			}
		})
	}
}

func TestSynchronousDeleteFindsItsHandle(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, true, 1)
	r.sqs.Send(t, r.url, "g", "1", "filter", "2")
	r.start(engine.Options{}, `
- {name: in, type: sqs-listen, queue: "${Q}", wait: 1s, commit: process-managed, visibility: 10m}
- {name: q, type: queue, mode: synchronous}
- {name: work, type: work}
- {name: done, type: sqs-delete, queue: "${Q}"}`)
	r.awaitDepth(r.url, 0)
	r.awaitCounts("c0", "q", counts{Processed: 2, Filtered: 1})
}

func TestRedeliveryAfterAnExpiredHandleIsDeleted(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, true, 0, sqstest.AcceptsStaleHandles)
	r.sqs.Send(t, r.url, "g", "wait")
	r.start(engine.Options{}, `
- {name: tick, type: queue}
- {name: get, type: sqs-receive, queue: "${Q}", delete: false, limit: 1}
- {name: q, type: queue}
- {name: work, type: work}
- {name: done, type: sqs-delete, queue: "${Q}"}`)
	enginetest.Enqueue(t, r.MustQueue(t, "c0", "tick"), "", "")
	r.awaitMore(&r.cancels, 1)
	r.expireHandle()
	r.up.Store(true)
	r.awaitCounts("c0", "q", counts{Processed: 1})
	r.awaitDepth(r.url, 1)

	enginetest.Enqueue(t, r.MustQueue(t, "c0", "tick"), "", "")
	r.awaitDepth(r.url, 0)
	r.awaitCounts("c0", "q", counts{Processed: 1})
}

// expireHandle makes the only received message visible again, so that its
// receipt handle expires.
func (r *testEngine) expireHandle() {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.Setup.URL)
	if err != nil {
		r.t.Fatal(err)
	}
	defer conn.Close(r.t.Context())
	var handle string
	if err := conn.QueryRow(r.t.Context(), `SELECT convert_from(handle, 'UTF8') FROM sluice.receipt`).Scan(&handle); err != nil {
		r.t.Fatal(err)
	}
	if _, err := r.sqs.Client.ChangeMessageVisibility(r.t.Context(), &awssqs.ChangeMessageVisibilityInput{QueueUrl: &r.url, ReceiptHandle: &handle}); err != nil {
		r.t.Fatal(err)
	}
}

func TestAMessageThatAlwaysGetsA500IsErroredAndItsGroupGoesOn(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	for _, mode := range []string{"regular", "batch"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			local := localsqs.New()
			server := sqstest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if bytes.Contains(body, []byte("poison")) {
					http.Error(w, `{"__type": "InternalFailure"}`, http.StatusInternalServerError)
					return
				}
				r.Body = io.NopCloser(bytes.NewReader(body))
				local.ServeHTTP(w, r)
			}))
			_, url := server.Queue(t, true, nil)
			tap := enginetest.NewTap()
			node := enginetest.Start(t, enginetest.Setup{Kinds: []devices.Kind{sqs.SendKind(), tap.Kind()}, Channels: []string{fmt.Sprintf(`
name: c
devices:
  - {name: in, type: tap}
  - {name: q, type: queue, mode: %s}
  - {name: out, type: sqs-send, queue: %q}`, mode, url)}})
			var messages []*devices.Message
			for _, body := range []string{"1", "poison", "2", "3"} {
				messages = append(messages, enginetest.Message(body, "", body))
			}
			tap.Emit(t.Context(), messages...)
			enginetest.AwaitCounts(t, node.MustQueue(t, "c", "q"), counts{Processed: 3, Errored: 1})
			out, err := server.Client.ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{QueueUrl: &url, MaxNumberOfMessages: 10})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, m := range out.Messages {
				got = append(got, *m.Body)
			}
			if !slices.Equal(got, []string{"1", "2", "3"}) {
				t.Errorf("SQS has %q", got)
			}
		})
	}
}
