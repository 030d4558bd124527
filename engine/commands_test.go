package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const slowRetry = "- {name: two, type: two, retry: {attempts: 5, initial: 1h, max: 1h}}\n"

// peer starts a second node, once the first owns the queue.
func (r *rig) peer() *enginetest.Node {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error { return unless(r.status().Owner != "", "the queue has no owner") })
	s := r.Setup
	s.Options.Node = "peer"
	return enginetest.Start(r.t, s)
}

func (r *rig) awaitBlocker(attempts int32) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		b := r.status().Blocker
		return unless(b != nil && b.Attempts == attempts, "the blocker is %+v", b)
	})
}

func TestRetryNowAndSkipWorkFromAnotherNode(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	for _, settings := range []string{"", "concurrency: 4", "mode: batch"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(settings, one, slowRetry))
			r.answer("two", devices.Fail(errors.New("no")), "a")
			id := r.send("k", "a")[0]
			r.awaitBlocker(1)
			r.send("k", "b")
			peer := r.peer()
			for range 2 {
				_, err := peer.RetryNow(t.Context(), id, operate.MessageCommand{By: "ann", Attempts: 1})
				r.must(err)
				r.awaitBlocker(2)
			}
			for range 2 {
				_, err := peer.Skip(t.Context(), id, operate.MessageCommand{By: "ann", Note: "bad address"})
				r.must(err)
				r.await(counts{Processed: 1, Shelved: 1})
			}
			equal(t, "the waiting bytes", r.status().Counts.Bytes, 0)
			equalAll(t, "the history", historyOf(r.message(id)), "one:pass", "two:fail", ":retry", "two:fail", ":shelve")

			r.script("two", nil)
			r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{id}})
			r.await(counts{Processed: 2})
			r.wantSeen("one", "a", "b")
			r.wantSeen("two", "a", "a", "b", "a")
		})
	}
}

func TestSkipWaitsForTheAttemptInFlight(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	for want, result := range map[counts]devices.Result{
		{Processed: 2}: devices.Pass(), {Processed: 1, Shelved: 1}: devices.Cancel(errors.New("down")),
	} {
		t.Run(string(result.Outcome), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("", one))
			release := make(chan struct{})
			r.script("one", func(ctx context.Context, m *devices.Message) devices.Result {
				switch {
				case string(m.Body()) == "b":
					return devices.Pass()
				case m.Attempt == 1:
					return devices.Cancel(errors.New("down"))
				}
				select {
				case <-release:
				case <-ctx.Done():
				}
				return result
			})
			id := r.send("", "a", "b")[0]
			r.awaitCalls("one", 2)
			answer, err := r.Skip(t.Context(), id, operate.MessageCommand{By: "ann"})
			r.must(err)
			equal(t, "the answer", answer, operate.CommandResult{State: record.Queued, Pending: true})
			equal(t, "the blocker's skip", r.status().Blocker.Leaving, true)
			close(release)
			r.await(want)
			r.wantSeen("one", "a", "a", "b")
		})
	}
}

func TestSkipFreesAHeldKeyAndRetryNowEndsADelay(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("on_error: hold, concurrency: 2, delete_body_on: [shelved]", one, two))
	r.answer("one", devices.Fail(errors.New("no")), "a")
	r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
		if m.Woken {
			return devices.Pass()
		}
		return devices.Delay(time.Now().Add(time.Hour))
	})
	ids := r.send("k", "a", "b")
	r.awaitBlocker(0)
	_, err := r.Skip(t.Context(), ids[1], operate.MessageCommand{By: "ann"})
	equal(t, "the refusal of one that waits its turn", errors.Is(err, errs.ErrInvalid), true)
	_, err = r.Skip(t.Context(), ids[0], operate.MessageCommand{By: "ann"})
	r.must(err)
	r.await(counts{Delayed: 1, Shelved: 1})
	equal(t, "the erasure", r.message(ids[0]).Erased, true)
	_, err = r.RetryNow(t.Context(), ids[1], operate.MessageCommand{By: "ann"})
	r.must(err)
	r.await(counts{Processed: 1, Shelved: 1})
}
