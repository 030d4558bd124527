package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func (r *rig) errorNow(id string) operate.CommandResult {
	r.t.Helper()
	result, err := r.ErrorNow(r.t.Context(), id, operate.MessageCommand{By: "ann", Note: "bad address"})
	r.must(err)
	return result
}

func TestAnOperatorsErrorIsAnErrorLikeAnyOther(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		settings, key string
		after         counts
	}{
		"strict":             {"", "k", counts{Errored: 1, Processed: 1}},
		"batches":            {"mode: batch", "k", counts{Errored: 1, Processed: 1}},
		"strict with a hold": {"on_error: hold", "", counts{Errored: 1, Queued: 1}},
		"lanes with a hold":  {"on_error: hold, concurrency: 2", "k", counts{Errored: 1, Queued: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(c.settings, two, slowOne))
			r.answer("one", noAnswer(), "a")
			ids := r.send(c.key, "a", "b")
			r.awaitSituation(ids[0], inspect.NoAnswer)
			r.errorNow(ids[0])
			r.await(c.after)
			equal(t, "a repeat", r.errorNow(ids[0]), operate.CommandResult{State: record.Errored})
			m := r.message(ids[0])
			equal(t, "the reason", m.Device+": "+m.Reason, "one: errored by ann after: timed out")
			equal(t, "the hold", m.HoldsKey, c.after.Queued == 1)
			equalAll(t, "the history", historyOf(m), "two:pass", "one:fail", ":error")

			r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
				if m.Unanswered {
					return devices.Fail(errors.New("a new idempotency key has had no try"))
				}
				return devices.Pass()
			})
			r.act(operate.BulkAction{Action: record.Requeue, IDs: ids[:1]})
			r.await(counts{Processed: 2})
			equal(t, "the errors that are counted", r.Readings(t.Context()).Queues[0].Totals.Errored.Load(), 1)
			r.wantSeen("two", "a", "b")
			if m.HoldsKey {
				r.wantSeen("one", "a", "a", "b")
			}
			_, err := r.ErrorNow(t.Context(), ids[0], operate.MessageCommand{By: "ann"})
			equal(t, "the refusal of a processed message", errors.Is(err, errs.ErrInvalid), true)
		})
	}
}

func TestAnOperatorsErrorErasesWhatTheQueueErases(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("delete_body_on: [errored]", slowOne))
	r.answer("one", notFound())
	id := r.send("", "the-body")[0]
	r.awaitSituation(id, inspect.UsingAttempts)
	r.errorNow(id)
	r.await(counts{Errored: 1})
	m := r.message(id)
	if !m.Erased || !strings.HasPrefix(m.Reason, "errored by ann") || strings.Contains(fmt.Sprint(m.Reason, m.History), "the-body") {
		t.Fatalf("the message is %+v", m)
	}
}

func TestAnOperatorsErrorWaitsForAProbeInFlight(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		target int
		probe  devices.Result
		want   []record.State
	}{
		"a probe that passes": {1, devices.Pass(), []record.State{record.Errored, record.Processed}},
		"a probe that fails":  {1, notFound(), []record.State{record.Queued, record.Errored}},
		"its suspect":         {0, devices.Pass(), []record.State{record.Errored, record.Processed}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("", one))
			release := make(chan struct{})
			r.script("one", func(ctx context.Context, m *devices.Message) devices.Result {
				if string(m.Body()) == "a" {
					return notFound()
				}
				return resultAfter(ctx, release, c.probe)
			})
			ids := r.send("k", "a", "b")
			r.awaitCalls("one", 2)
			equal(t, "whether the command is pending", r.errorNow(ids[c.target]).Pending, c.target == 1)
			close(release)
			enginetest.Eventually(t, func() error {
				if got := []record.State{r.message(ids[0]).State, r.message(ids[1]).State}; !slices.Equal(got, c.want) {
					return fmt.Errorf("the states are %v, want %v", got, c.want)
				}
				return nil
			})
			equal(t, "the sends of the probe", len(slices.DeleteFunc(r.seen("one"), func(body string) bool { return body != "b" })), 1)
		})
	}
}

// At the pace of a partner that is down, the last of these messages would wait for minutes.
func TestRetryNowIgnoresTheRateLimitOnRetries(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	// Parking needs 4,000 keys asleep at one moment, and some are always awake.
	const enoughToPark = 6000
	r := newRig(t, channel("concurrency: 4, mode: batch", one))
	r.answer("one", devices.Cancel(errors.New("down")))
	var messages []*devices.Message
	for _, n := range numbers(enoughToPark) {
		messages = append(messages, enginetest.Message("", n, n))
	}
	ids := r.emit(messages...)
	last := ids[len(ids)-1]
	r.awaitSituation(last, inspect.Outage, "has been due since")
	r.answer("one", devices.Cancel(errors.New("down")), numbers(enoughToPark-1)...)
	_, err := r.RetryNow(t.Context(), last, operate.MessageCommand{By: "ann"})
	r.must(err)
	r.await(counts{Queued: enoughToPark - 1, Processed: 1})
	equalAll(t, "the history", historyOf(r.message(last)), "one:cancel", ":retry", "one:pass")
}
