package sqs_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

const workAndDelete = `
- {name: work, type: work}
- {name: done, type: sqs-delete, queue: "${Q}"}`

// restart stops the node, and starts it with the same database and another channel.
func (r *testEngine) restart(list string) {
	r.t.Helper()
	r.Stop()
	setup := r.Setup
	setup.Channels = []string{"name: c0\ndevices:" + list}
	r.Node = enginetest.Start(r.t, setup)
}

// trigger emits a tick from the source of the type tap, and waits for its
// verdict.
func (r *testEngine) trigger() { r.tap.Emit(r.t.Context(), enginetest.Message("", "", "")) }

// waitThroughOutage waits for the first cancel of the device work, and then for
// the given time.
func (r *testEngine) waitThroughOutage(outage time.Duration) {
	r.t.Helper()
	r.awaitMore(&r.cancels, 1)
	time.Sleep(outage)
}

func TestAMessageThatWaitsIsNotDeadLettered(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, false, 1)
	r.sqs.Send(t, r.url, "", "fail")
	const channel = `
- {name: in, type: sqs-listen, queue: "${Q}", wait: 1s, visibility: 4s, commit: process-managed}
- {name: first, type: queue}
- {name: q, type: queue}` + workAndDelete
	r.start(engine.Options{}, channel)
	r.awaitCounts("c0", "q", counts{Errored: 1})
	r.sqs.Send(t, r.url, "", "wait", "behind")
	r.waitThroughOutage(5 * time.Second)
	r.restart(channel)
	r.waitThroughOutage(5 * time.Second)
	r.up.Store(true)
	r.awaitCounts("c0", "q", counts{Processed: 2, Errored: 1})
	r.awaitDepth(r.url, 0)
	r.awaitDepth(r.dead, 1)
}

func TestAnOutageDeadLettersNothingThatSQSReceiveFetches(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	const fetch = `
- {name: tick, type: tap}
- {name: get, type: sqs-receive, queue: "${Q}", timeout: 2s, visibility: 4s, `
	for name, rest := range map[string]string{
		"left in SQS": "delete: false}\n- {name: q, type: queue}" + workAndDelete,
		"not stored":  "delete: true}\n- {name: q, type: queue, mode: synchronous}\n- {name: work, type: work}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newTestEngine(t, false, 1)
			r.sqs.Send(t, r.url, "", "wait")
			r.start(engine.Options{}, fetch+rest)
			r.trigger()
			time.Sleep(4 * time.Second)
			r.trigger()
			r.up.Store(true)
			r.trigger()
			r.awaitCounts("c0", "q", counts{Processed: 1})
			r.awaitDepth(r.url, 0)
			r.awaitDepth(r.dead, 0)
		})
	}
}

func TestSynchronousDeleteWaitsUntilAllIsStored(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	for name, c := range map[string]struct{ body, rest string }{
		"a later part":   {"good\nfail", workAndDelete},
		"a later device": {"fail", "\n- {name: done, type: sqs-delete, queue: \"${Q}\"}\n- {name: work, type: work}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newTestEngine(t, false, 2)
			r.sqs.Send(t, r.url, "", c.body, "one\ntwo")
			r.start(engine.Options{}, managedListener+`
- {name: split, type: split, by: lines}
- {name: q, type: queue, mode: synchronous}`+c.rest)
			r.awaitDepth(r.url, 0)
			r.awaitDepth(r.dead, 1)
		})
	}
}

func TestAQueueWrittenAnotherWayKeepsItsIDs(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	for _, mode := range []string{"regular", "synchronous"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newTestEngine(t, false, 0)
			r.sqs.Send(t, r.url, "", "a\nb")
			channel := func(source string) string {
				return fmt.Sprintf(`
- {name: in, type: sqs-listen, wait: 1s, %s}
- {name: split, type: split, by: lines}
- {name: q, type: queue, mode: %s}
- {name: work, type: work}`, source, mode)
			}
			r.start(engine.Options{}, channel(`queue: "${Q}", commit: process-managed`))
			r.awaitCounts("c0", "q", counts{Processed: 2})
			r.restart(channel(fmt.Sprintf("queue: %s, endpoint: %q", path.Base(r.url), strings.Replace(r.sqs.URL, "127.0.0.1", "localhost", 1))))
			r.awaitDepth(r.url, 0)
			r.awaitCounts("c0", "q", counts{Processed: 2})
		})
	}
}

func TestAnIDStoredWithNoOriginStillMarksARedelivery(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, false, 0)
	r.sqs.Send(t, r.url, "", "fail")
	const channel = managedListener + "\n- {name: q, type: queue}" + workAndDelete
	r.start(engine.Options{Remember: 3 * time.Second}, channel)
	r.awaitCounts("c0", "q", counts{Errored: 1})
	r.Stop()
	conn, err := pgx.Connect(t.Context(), r.Setup.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	// Schema 7 had every source id in arrival.
	if _, err := conn.Exec(t.Context(), `
		INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at)
		SELECT id, queue_id, source, source_id, remember_until FROM sluice.message;
		UPDATE sluice.arrival SET source = 'in';
		UPDATE sluice.message SET origin = NULL, remember_until = NULL`); err != nil {
		t.Fatal(err)
	}
	r.restart(channel)
	r.awaitMore(&r.intakes, 5)
	r.awaitCounts("c0", "q", counts{Errored: 1})
}

func TestSQSReceiveDistinguishesADeadLetterFromARedelivery(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, false, 1)
	r.sqs.Send(t, r.url, "", "order")
	r.start(engine.Options{}, fmt.Sprintf(`
- {name: tick, type: queue}
- {name: get, type: sqs-receive, queue: "{{ . }}", endpoint: %q, timeout: 1s, visibility: 2s, delete: false}
- {name: q, type: queue}
- {name: work, type: work}`, r.sqs.URL))
	runs := int64(0)
	// On a loaded machine a run can reach its time-out before it has stored anything.
	fetchUntil := func(url string, done func() bool) {
		for i := 0; i < 20 && !done(); i++ {
			enginetest.Enqueue(t, r.MustQueue(t, "c0", "tick"), "", path.Base(url))
			runs++
			r.awaitCounts("c0", "tick", counts{Processed: runs})
		}
	}
	hasStored := func(n int64) func() bool {
		return func() bool {
			status, err := r.MustQueue(t, "c0", "q").Status(t.Context())
			return err == nil && status.Counts.Queued+status.Counts.Processed >= n
		}
	}
	fetchUntil(r.url, hasStored(1))
	r.awaitCounts("c0", "q", counts{Processed: 1})
	fetchUntil(r.url, func() bool { return r.sqs.Depth(t, r.dead) > 0 })
	fetchUntil(r.dead, hasStored(2))
	r.awaitCounts("c0", "q", counts{Processed: 2})
}

func TestSQSReceiveDeadLettersNoSuccessor(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL, and waits for SQS's time-outs")
	}
	t.Parallel()
	r := newTestEngine(t, true, 1, sqstest.ReordersAfterExpiry)
	r.sqs.Send(t, r.url, "g", "1", "fail", "2", "3")
	r.start(engine.Options{}, `
- {name: tick, type: tap}
- {name: get, type: sqs-receive, queue: "${Q}", failure_visibility: 0s}
- {name: q, type: queue, mode: synchronous}
- {name: work, type: work}`)
	r.trigger()
	r.trigger()
	r.awaitDepth(r.url, 0)
	r.awaitDepth(r.dead, 1)
	r.StopNow()
	if !slices.Equal(r.passed, []string{"1", "2", "3"}) {
		t.Errorf("passed %v", r.passed)
	}
}
