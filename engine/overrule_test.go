package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/repository"
)

func (r *rig) errorNow(id string) engine.Pushed {
	r.t.Helper()
	pushed, err := r.ErrorNow(r.t.Context(), id, engine.Push{By: "ann", Note: "bad address"})
	r.must(err)
	return pushed
}

func TestAnOperatorsErrorIsAnErrorLikeAnyOther(t *testing.T) {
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
			r.awaitSituation(ids[0], engine.NoAnswer)
			r.errorNow(ids[0])
			r.await(c.after)
			equal(t, "a repeat", r.errorNow(ids[0]), engine.Pushed{State: repository.Errored})
			m := r.message(ids[0])
			equal(t, "the reason", m.Device+": "+m.Reason, "one: errored by ann after: timed out")
			equal(t, "the hold", m.Holds, c.after.Queued == 1)
			equalAll(t, "the history", trail(m), "two:pass", "one:fail", ":error")

			r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
				if m.Unanswered {
					return devices.Fail(errors.New("a new idempotency key has had no try"))
				}
				return devices.Pass()
			})
			r.act(engine.Order{Action: repository.Requeue, IDs: ids[:1]})
			r.await(counts{Processed: 2})
			equal(t, "the errors that are counted", r.Readings(t.Context()).Queues[0].Totals.Errored.Load(), 1)
			r.wantSeen("two", "a", "b")
			if m.Holds {
				r.wantSeen("one", "a", "a", "b")
			}
			_, err := r.ErrorNow(t.Context(), ids[0], engine.Push{By: "ann"})
			equal(t, "the refusal of a processed message", errors.Is(err, engine.ErrInvalid), true)
		})
	}
}

func TestAnOperatorsErrorErasesWhatTheQueueErases(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("delete_body_on: [errored]", slowOne))
	r.answer("one", notFound())
	id := r.send("", "the-body")[0]
	r.awaitSituation(id, engine.UsingAttempts)
	r.errorNow(id)
	r.await(counts{Errored: 1})
	if m := r.message(id); !m.Erased || !strings.HasPrefix(m.Reason, "errored by ann") || strings.Contains(fmt.Sprint(m.Reason, m.History), "the-body") {
		t.Fatalf("the message is %+v", m)
	}
}

func TestAnOperatorsErrorWaitsForAProbeInFlight(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		target int
		probe  devices.Result
		want   []repository.State
	}{
		"a probe that passes": {1, devices.Pass(), []repository.State{repository.Errored, repository.Processed}},
		"a probe that fails":  {1, notFound(), []repository.State{repository.Queued, repository.Errored}},
		"its suspect":         {0, devices.Pass(), []repository.State{repository.Errored, repository.Processed}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, release := newRig(t, channel("", one)), make(chan struct{})
			r.script("one", func(ctx context.Context, m *devices.Message) devices.Result {
				if string(m.Body()) == "a" {
					return notFound()
				}
				return holdUntil(ctx, release, c.probe)
			})
			ids := r.send("k", "a", "b")
			r.awaitCalls("one", 2)
			equal(t, "the request's being pending", r.errorNow(ids[c.target]).Pending, c.target == 1)
			close(release)
			enginetest.Eventually(t, func() error {
				if got := []repository.State{r.message(ids[0]).State, r.message(ids[1]).State}; !slices.Equal(got, c.want) {
					return fmt.Errorf("the states are %v, want %v", got, c.want)
				}
				return nil
			})
			equal(t, "the sends of the probe", len(slices.DeleteFunc(r.seen("one"), func(body string) bool { return body != "b" })), 1)
		})
	}
}

// At the pace of a partner that is down, the last of these messages would wait for minutes.
func TestRetryNowDoesNotWaitForThePaceOfRetries(t *testing.T) {
	t.Parallel()
	const enoughToPark = 4200
	r := newRig(t, channel("concurrency: 4, mode: batch", one))
	r.answer("one", devices.Cancel(errors.New("down")))
	var messages []*devices.Message
	for _, n := range numbers(enoughToPark) {
		messages = append(messages, enginetest.Message("", n, n))
	}
	ids := r.emit(messages...)
	last := ids[len(ids)-1]
	r.awaitSituation(last, engine.Outage, "has been due since")
	r.answer("one", devices.Cancel(errors.New("down")), numbers(enoughToPark-1)...)
	_, err := r.RetryNow(t.Context(), last, engine.Push{By: "ann"})
	r.must(err)
	r.await(counts{Queued: enoughToPark - 1, Processed: 1})
	equalAll(t, "the history", trail(r.message(last)), "one:cancel", ":retry", "one:pass")
}
