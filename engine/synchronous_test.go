package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestASynchronousFailureGoesBackWithItsKeyAndIsNotStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("mode: synchronous", one, two))
	m := enginetest.Message
	r.answer("one", devices.Filter("spam"), "b2")
	r.answer("two", devices.Fail(errors.New("422")), "a1")
	verdicts := r.tap.Emit(t.Context(), m("1", "a", "a1"), m("2", "b", "b1"), m("3", "a", "a2"), m("4", "b", "b2"))
	if err := verdicts[0].Err; !devices.IsPermanent(err) || !strings.Contains(err.Error(), "at the device two: 422") {
		t.Errorf("the failure's verdict is %v", err)
	}
	if verdicts[2].Err == nil || verdicts[1].Err != nil || verdicts[3].Err != nil {
		t.Errorf("the verdicts are %v", verdicts)
	}
	equal(t, "the counts", r.status().Counts, counts{Processed: 1, Filtered: 1, Returned: 1})

	r.script("two", nil)
	r.emit(m("1", "a", "a1"), m("2", "b", "b1"), m("3", "a", "a2"))
	r.wantSeen("two", "a1", "b1", "a1", "a2")
	calls := r.callsOf("two")
	equal(t, "the redelivery's idempotency key", calls[2].idempotencyKey, calls[0].idempotencyKey)
}

func TestASynchronousQueueChecksItsBusinessKeyBeforeItProcesses(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("mode: synchronous, concurrency: 8, dedup: {key: .}", one))
	r.answer("one", devices.Fail(errors.New("500")))
	if _, _, err := r.q.Enqueue(t.Context(), enginetest.Message("", "", "order")); !errors.Is(err, errs.ErrFailed) {
		t.Fatalf("the error is %v", err)
	}
	r.script("one", nil)
	r.send("", "order", "order", "order", "order")
	r.await(counts{Processed: 1, Filtered: 3, Returned: 1})
	r.wantSeen("one", "order", "order")
}

func TestASynchronousCancelKeepsASourceWaitingAndRefusesTheAPI(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	r := newRig(t, channel("mode: synchronous, concurrency: 2", one, two))
	r.answer("two", devices.Cancel(errors.New("503")))
	if _, _, err := r.q.Enqueue(t.Context(), enginetest.Message("", "", "api")); !errors.Is(err, errs.ErrUnavailable) {
		t.Fatalf("the error is %v", err)
	}
	var source sync.WaitGroup
	source.Go(func() { r.send("", "source") })
	r.awaitCalls("two", 3)
	if s := r.status(); s.Counts != (counts{}) || !strings.Contains(s.WaitingReason, "retrying the device two") {
		t.Errorf("during the outage the queue is %+v", s)
	}
	r.script("two", nil)
	source.Wait()
	r.await(counts{Processed: 1})
	r.wantSeen("one", "api", "source")
	equal(t, "the waiting reason", r.status().WaitingReason, "")
}

func TestSynchronousSuccessMeansStoredInTheNextQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("mode: synchronous", one, "- {name: next, type: queue, disabled: true}\n"))
	r.emit(enginetest.Message("1", "", "order"))
	r.emit(enginetest.Message("1", "", "order"))
	next, err := r.MustQueue(t, "c", "next").Status(t.Context())
	r.must(err)
	equal(t, "the messages in the next queue", next.Counts.Queued, 1)
}

func TestAPausedSynchronousQueueTakesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("mode: synchronous", one))
	r.send("", "before")
	r.must(r.q.Pause(t.Context(), "ops", ""))
	if _, _, err := r.q.Enqueue(t.Context(), enginetest.Message("", "", "during")); !errors.Is(err, errs.ErrUnavailable) {
		t.Fatalf("the error is %v", err)
	}
	r.must(r.q.Resume(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r.must(r.tap.Emit(ctx, enginetest.Message("", "", "after"))[0].Err)
	r.wantSeen("one", "before", "after")
}
