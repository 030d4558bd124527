package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// A singleton is a source that counts how many times it is running.
type singleton struct{ runs atomic.Int32 }

func (*singleton) IsSingleton() bool { return true }

func (l *singleton) Run(ctx context.Context, _ devices.Emit) error {
	l.runs.Add(1)
	<-ctx.Done()
	l.runs.Add(-1)
	return nil
}

func (l *singleton) await(t *testing.T) {
	enginetest.Eventually(t, func() error {
		if runs := l.runs.Load(); runs != 1 {
			return fmt.Errorf("the source runs %d times", runs)
		}
		return nil
	})
}

func TestASingletonRunsOnItsQueuesOwnerEvenWhileThatIsPaused(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	first, second := new(singleton), new(singleton)
	s := enginetest.Setup{Channels: []string{"name: c\ndevices:\n- {name: in, type: singleton}\n- {name: q, type: queue}"},
		Kinds: []devices.Kind{sourceKind("singleton", first)}}
	owner := enginetest.Start(t, s)
	first.await(t)
	s.URL = owner.Setup.URL
	s.Kinds = []devices.Kind{sourceKind("singleton", second)}
	s.Options.Node = "second"
	q := enginetest.Start(t, s).MustQueue(t, "c", "q")
	enginetest.Enqueue(t, q, "", "shows that the second node works")
	enginetest.AwaitCounts(t, q, counts{Processed: 1})
	equal(t, "the runs on the second node", second.runs.Load(), 0)

	equal(t, "the pause's error", q.Pause(t.Context(), "ops", ""), nil)
	owner.Stop()
	second.await(t)
}

type responder struct{ *enginetest.Tap }

func (responder) Responds() {}

func TestAResponderGetsTheReplyAndIsNeverKeptWaiting(t *testing.T) {
	t.Parallel()
	listener := responder{enginetest.NewTap()}
	text := "name: c\ndevices:\n- {name: in, type: listener}\n- {name: q, type: queue, mode: synchronous}\n" +
		one + "- {name: next, type: queue, disabled: true, quota: {messages: 1}}"
	r := newRigWith(t, enginetest.Setup{Channels: []string{text}, Kinds: []devices.Kind{sourceKind("listener", listener)}})
	ask := func(body string) devices.Verdict {
		return listener.Emit(t.Context(), enginetest.Message("", "", body))[0]
	}
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "spam" {
			return devices.Filter("it is spam")
		}
		m.SetBody([]byte("thanks"))
		return devices.Pass()
	})
	equal(t, "the reply", string(ask("order").Reply.Body), "thanks")
	equal(t, "the reply to spam", fmt.Sprintf("%[1]v %[2]s", ask("spam").Reply.Filtered, ask("spam").Reply.Reason), "true it is spam")
	equal(t, "the refusal at a full queue", errors.Is(ask("order").Err, devices.ErrFull), true)
	r.must(r.q.Pause(t.Context(), "ops", ""))
	equal(t, "the refusal in a pause", fmt.Sprint(ask("order").Err), "the queue is paused")
}

// A fetcher brings two messages, and fails after the first if it is asked to.
type fetcher struct{}

func (fetcher) Fetches() {}

func (fetcher) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	for _, id := range []string{"x", "y"} {
		if err := emit(ctx, enginetest.Message(id, "", id))[0].Err; err != nil || string(m.Body()) == "fail" {
			return devices.Fail(errors.New("the origin broke"))
		}
	}
	return devices.Pass()
}

func TestFetchedMessagesAreStoredImmediatelyAndOnlyOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	kind := devices.ExpanderKind("fetch", "Fetches.", struct{}{}, func(struct{}, devices.Env) (devices.Expander, error) { return fetcher{}, nil })
	const fetch = "- {name: fetch, type: fetch}\n"
	for text, want := range map[string]counts{
		"name: c\ndevices:\n- {name: in, type: tap}\n" + fetch + "- {name: q, type: queue}\n" + one: {Errored: 1, Processed: 2},
		channel("", fetch, "- {name: next, type: queue}\n", one):                                    {Errored: 1, Processed: 3},
	} {
		r := newRigWith(t, enginetest.Setup{Channels: []string{text}, Kinds: []devices.Kind{kind}})
		r.send("", "fail")
		r.awaitCalls("one", 1)
		r.send("", "tick", "tick", "tick")
		r.await(want)
		r.awaitCalls("one", 2)
		r.wantSeen("one", "x", "y")
	}
}

func TestACancelWaitsAsLongAsThePartnerAsksUpToAnHour(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.CancelUntil(errors.New("429"), time.Now().AddDate(1, 0, 0)))
	id := r.send("", "order")[0]
	enginetest.Eventually(t, func() error {
		if wait := time.Until(r.message(id).DueAt); wait < 50*time.Minute || wait > time.Hour {
			return fmt.Errorf("the next try is in %s", wait)
		}
		return nil
	})
}
