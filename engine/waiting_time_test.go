package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// wantLongestWait compares the longest wait in the queue's status and in its metric, in whole hours.
func (r *rig) wantLongestWait(want time.Duration) {
	r.t.Helper()
	equal(r.t, "the wait in the status", time.Since(r.status().OldestWaiting).Round(time.Hour), want)
	equal(r.t, "the wait in the metric", r.Readings(r.t.Context()).Queues[0].Stored.OldestWaiting.Round(time.Hour), want)
}

func TestAWaitCountsFromTheEndOfADelay(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for an alert")
	}
	t.Parallel()
	h := newHook(t)
	r := newRigWith(t, enginetest.Setup{
		Alerts:   quickAlerts(config.Destination{Webhook: devices.Secret(h.url)}),
		Channels: []string{channel("alerts: [{when: oldest_waiting, above: 30m}]", slowOne)},
	})
	r.answer("one", devices.Delay(time.Now().Add(time.Hour)))
	id := r.send("", "a")[0]
	r.await(counts{Delayed: 1, Bytes: 1})
	r.alter(`UPDATE sluice.pending SET since = since - interval '9h'`)

	// The time of the wake-up outlasts a failed attempt.
	r.answer("one", devices.Fail(errors.New("deadlock")))
	_, err := r.RetryNow(t.Context(), id, operate.MessageCommand{By: "ann"})
	r.must(err)
	awaitVerdict(t, r.Node, inspect.VerdictStuck, "deadlock")
	r.wantLongestWait(0)

	r.alter(`UPDATE sluice.pending SET woke_at = woke_at - interval '1h'`)
	if summary := h.await(t, "oldest_waiting opened")[0].Summary; !strings.Contains(summary, "has waited 1h") {
		t.Errorf("the alert says %q", summary)
	}
	r.wantLongestWait(time.Hour)

	// A message that is back from a delay does not hide a longer wait behind it.
	behind := r.send("", "b")[0]
	r.alter(`UPDATE sluice.message SET received_at = received_at - interval '2h' WHERE id = ` + behind)
	r.wantLongestWait(2 * time.Hour)
}

func TestTheOriginalOfAFixCountsAsErroredOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", func(ctx context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "waits" {
			return devices.Cancel(errors.New("503"))
		}
		return failBad(ctx, m)
	})
	id := r.send("", "waits")[0]
	r.awaitCalls("one", 1)
	id = r.fix(id, "bad")
	r.await(counts{Errored: 1, Shelved: 1})
	r.fix(id, "good")
	r.await(counts{Processed: 1, Shelved: 2})
	r.wantTotals("c/q", telemetry.Totals{Received: 3, Processed: 1, Errored: 2})
	equal(t, "the errors in the metrics", r.q.Loaded.Totals.Errored.Load(), 2)
}

func TestASlowMessageIsExplainedOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits until a message counts as slow")
	}
	t.Parallel()
	t.Run("a full target", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, channel("", branchToAll("other/q")), otherChannel("disabled: true, quota: {messages: 1}"))
		id := r.send("", "fills", "waits")[1]
		enginetest.Eventually(t, func() error {
			stalls := r.q.Loaded.Stalls(time.Now())
			return unless(len(stalls) == 1 && stalls[0].From == 1, "the stalls are %+v", stalls)
		})
		const want = " is waiting to be handed over, because the queue other/q is full."
		equal(t, "the queue's reason", r.status().WaitingReason, "Message "+id+want)
		equal(t, "the message's reason", r.message(id).WaitingReason, "It"+want)
	})
	t.Run("a retry that hangs", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, channel("", one))
		hang := make(chan struct{})
		defer close(hang)
		r.script("one", func(ctx context.Context, m *devices.Message) devices.Result {
			if m.Attempt == 1 {
				return devices.Cancel(errors.New("503"))
			}
			return resultAfter(ctx, hang, devices.Pass())
		})
		ids := r.send("k", "hangs", "behind")
		enginetest.Eventually(t, func() error {
			return unless(strings.Contains(r.status().WaitingReason, "has been running"), "the message is not slow yet")
		})
		for _, reason := range []string{r.status().WaitingReason, r.message(ids[0]).WaitingReason, r.message(ids[1]).WaitingReason} {
			if !strings.Contains(reason, "the next try is in progress") || strings.Count(reason, "It is behind") > 1 {
				t.Errorf("the reason is %q", reason)
			}
		}
	})
}
