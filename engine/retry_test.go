package engine_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestGiveUpAfterErrorsAMessageWhateverItsFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	for name, result := range map[string]devices.Result{
		"outage": devices.Cancel(errors.New("503")), "doubtful": doubtful, "no answer": unanswered,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("", "- {name: one, type: one, retry: {give_up_after: 700ms}}\n"))
			r.answer("one", result)
			began := time.Now()
			id := r.send("k", "a")[0]
			r.awaitCalls("one", 1)
			r.restart()
			r.await(counts{Errored: 1})
			equal(t, "whether it waited", time.Since(began) >= 700*time.Millisecond, true)
			equal(t, "the reason", r.message(id).Reason, "gave up after 700ms: "+result.Reason)
		})
	}
}

func TestRetriesAreSpacedWhileThePartnerIsDown(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	const keys, retries = 200, 40
	r := newRig(t, channel("concurrency: 8", one))
	var firstRetry, count atomic.Int64
	spent := make(chan time.Duration, 1)
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if m.Attempt == 1 {
			return doubtful
		}
		// The first retries may be under way before the partner counts as down.
		n := count.Add(1)
		switch {
		case n == 10:
			firstRetry.Store(time.Now().UnixNano())
		case n == 10+retries:
			spent <- time.Since(time.Unix(0, firstRetry.Load()))
		case n > 10+retries:
			return devices.Pass()
		}
		return doubtful
	})
	var messages []*devices.Message
	for _, n := range numbers(keys) {
		messages = append(messages, enginetest.Message("", n, n))
	}
	r.emit(messages...)
	if took := <-spent; took < retries*25*time.Millisecond {
		t.Errorf("%d retries took only %s", retries, took)
	}
	r.await(counts{Processed: keys})
}
