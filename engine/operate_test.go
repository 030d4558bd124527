package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/repository"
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

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (r *rig) awaitBlocker(attempts int32) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		b := r.status().Blocker
		return unless(b != nil && b.Attempts == attempts, "the blocker is %+v", b)
	})
}

func TestRetryNowAndSkipWorkFromAnotherNode(t *testing.T) {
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
				_, err := peer.RetryNow(t.Context(), id, engine.Push{By: "ann", Attempts: 1})
				r.must(err)
				r.awaitBlocker(2)
			}
			for range 2 {
				_, err := peer.Skip(t.Context(), id, engine.Push{By: "ann", Note: "bad address"})
				r.must(err)
				r.await(counts{Processed: 1, Shelved: 1})
			}
			equal(t, "the waiting bytes", r.status().Counts.Bytes, 0)
			equalAll(t, "the history", trail(r.message(id)), "one:pass", "two:fail", ":retry", "two:fail", ":shelve")

			r.script("two", nil)
			r.act(engine.Order{Action: repository.Requeue, IDs: []string{id}})
			r.await(counts{Processed: 2})
			r.wantSeen("one", "a", "b")
			r.wantSeen("two", "a", "a", "b", "a")
		})
	}
}

func TestSkipWaitsForTheTryInFlight(t *testing.T) {
	t.Parallel()
	for want, result := range map[counts]devices.Result{{Processed: 2}: devices.Pass(), {Processed: 1, Shelved: 1}: devices.Cancel(errors.New("down"))} {
		t.Run(string(result.Outcome), func(t *testing.T) {
			t.Parallel()
			r, release := newRig(t, channel("", one)), make(chan struct{})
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
			pushed, err := r.Skip(t.Context(), id, engine.Push{By: "ann"})
			r.must(err)
			equal(t, "the answer", pushed, engine.Pushed{State: repository.Queued, Pending: true})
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
	_, err := r.Skip(t.Context(), ids[1], engine.Push{By: "ann"})
	equal(t, "the refusal of one that waits its turn", errors.Is(err, engine.ErrInvalid), true)
	_, err = r.Skip(t.Context(), ids[0], engine.Push{By: "ann"})
	r.must(err)
	r.await(counts{Delayed: 1, Shelved: 1})
	equal(t, "the erasure", r.message(ids[0]).Erased, true)
	_, err = r.RetryNow(t.Context(), ids[1], engine.Push{By: "ann"})
	r.must(err)
	r.await(counts{Processed: 1, Shelved: 1})
}

// A beacon is a source that counts the nodes on which it runs.
type beacon struct {
	running atomic.Int32
	single  bool
}

func (b *beacon) IsSingleton() bool { return b.single }

func (b *beacon) Run(ctx context.Context, _ devices.Emit) error {
	b.running.Add(1)
	defer b.running.Add(-1)
	<-ctx.Done()
	return nil
}

func TestStopsAndSourcePausesHoldOnEveryNodeAndOverRestarts(t *testing.T) {
	t.Parallel()
	for single, all := range map[bool]int32{false: 2, true: 1} {
		t.Run(fmt.Sprint("singleton ", single), func(t *testing.T) {
			t.Parallel()
			b, ctx := &beacon{single: single}, t.Context()
			r := newRigWith(t, enginetest.Setup{
				Channels: []string{strings.Replace(channel("", one), "tap", "beacon", 1),
					"name: feeder\ndevices:\n- {name: q, type: queue}\n- {name: on, type: branch, routes: [{when: 'true', to: c/q}]}\n"},
				Kinds: []devices.Kind{devices.SourceKind("beacon", "Runs.", struct{}{}, func(struct{}, devices.Env) (devices.Source, error) { return b, nil })},
			})
			peer := r.peer()
			expect := func(state engine.ChannelState, sources int32, reason string) {
				t.Helper()
				enginetest.Eventually(t, func() error {
					c, err := peer.Channel(ctx, "c")
					r.must(err)
					got, waits := b.running.Load(), c.Devices[1].Queue.WaitingReason
					return unless(c.State == state && got == sources && strings.HasPrefix(waits, reason), "it is %s with %d sources: %s", c.State, got, waits)
				})
			}
			expect(engine.Running, all, "")
			r.must(peer.StopChannel(ctx, "c", "ann", "moving"))
			expect(engine.Stopped, 0, "The channel was stopped by ann")
			r.must(r.StartChannel(ctx, "c"))
			expect(engine.Running, all, "")

			r.must(peer.PauseSource(ctx, "c", "bob", "flood"))
			expect(engine.Paused, 0, "The source in was paused by bob")
			enginetest.Enqueue(t, r.q, "", "a")
			r.await(counts{Processed: 1})

			r.must(r.q.PauseKey(ctx, "k", "bob", ""))
			r.must(r.StopChannel(ctx, "c", "ann", ""))
			r.restart()
			feeder := r.MustQueue(t, "feeder", "q")
			enginetest.Enqueue(t, r.q, "k", "kept")
			enginetest.Enqueue(t, feeder, "", "b")
			enginetest.AwaitCounts(t, feeder, counts{Processed: 1})
			expect(engine.Stopped, 0, "The channel was stopped by ann")
			r.await(counts{Processed: 1, Queued: 2})

			r.must(peer.StartChannel(ctx, "c"))
			r.await(counts{Processed: 2, Queued: 1})
			expect(engine.Paused, 0, "Message")
			r.must(r.ResumeSource(ctx, "c"))
			expect(engine.Running, all, "Message")
			r.wantSeen("one", "a", "b")
		})
	}
}
