package engine_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestAPauseLastsOverARestartAndAcrossNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("empty_sleep: 1h", one))
	r.must(r.q.Pause(t.Context(), "ada", "stock-taking"))
	id := r.send("", "a")[0]
	r.restart()
	r.send("", "b")
	r.await(counts{Queued: 2})
	if reason := r.message(id).WaitingReason; !strings.Contains(reason, "paused by ada") || !strings.Contains(reason, "stock-taking") {
		t.Errorf("the waiting reason is %q", reason)
	}
	r.awaitOwner("sluice")
	r.wantSeen("one")

	other := enginetest.Start(t, r.Setup).MustQueue(t, "c", "q")
	r.must(other.Resume(t.Context()))
	r.await(counts{Processed: 2})
	r.must(other.Pause(t.Context(), "bob", ""))
	enginetest.Enqueue(t, r.q, "", "c")
	r.await(counts{Queued: 1, Processed: 2})
	r.Stop()
	r.wantSeen("one", "a", "b")
}

func TestAPausedKeyWaitsOverARestartWhileOthersPass(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for _, settings := range []string{"concurrency: 1", "concurrency: 3", "mode: batch"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			key := strings.Repeat("a long key, ", 30)
			r := newRig(t, channel(settings+", empty_sleep: 1h", one))
			r.must(r.q.PauseKey(t.Context(), key, "ops", "the account is empty"))
			r.send(key, "a1", "a2")
			r.send("b", "b1")
			r.await(counts{Queued: 2, Processed: 1})
			r.restart()
			r.send(key, "a3")
			r.send("b", "b2")
			r.await(counts{Queued: 3, Processed: 2})
			r.must(r.q.ResumeKey(t.Context(), key))
			r.await(counts{Processed: 5})
			r.wantSeen("one", "b1", "b2", "a1", "a2", "a3")
		})
	}
}

func TestStopsAndSourcePausesApplyOnEveryNodeAndSurviveRestarts(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	for single, all := range map[bool]int32{false: 2, true: 1} {
		t.Run(fmt.Sprint("singleton ", single), func(t *testing.T) {
			t.Parallel()
			b := &runCounter{single: single}
			ctx := t.Context()
			r := newRigWith(t, enginetest.Setup{
				Channels: []string{strings.Replace(channel("", one), "tap", "counter", 1),
					"name: feeder\ndevices:\n- {name: q, type: queue}\n- {name: on, type: branch, routes: [{when: 'true', to: c/q}]}\n"},
				Kinds: []devices.Kind{sourceKind("counter", b)},
			})
			peer := r.peer()
			expect := func(state inspect.ChannelState, sources int32, reason string) {
				t.Helper()
				enginetest.Eventually(t, func() error {
					c, err := peer.Channel(ctx, "c")
					r.must(err)
					got, waits := b.running.Load(), c.Devices[1].Queue.WaitingReason
					return unless(c.State == state && got == sources && strings.HasPrefix(waits, reason),
						"it is %s with %d sources: %s", c.State, got, waits)
				})
			}
			expect(inspect.Running, all, "")
			r.must(peer.StopChannel(ctx, "c", "ann", "moving"))
			expect(inspect.Stopped, 0, "The channel was stopped by ann")
			r.must(r.StartChannel(ctx, "c"))
			expect(inspect.Running, all, "")

			r.must(peer.PauseSource(ctx, "c", "bob", "flood"))
			expect(inspect.Paused, 0, "The source in was paused by bob")
			enginetest.Enqueue(t, r.q, "", "a")
			r.await(counts{Processed: 1})

			r.must(r.q.PauseKey(ctx, "k", "bob", ""))
			r.must(r.StopChannel(ctx, "c", "ann", ""))
			r.restart()
			feeder := r.MustQueue(t, "feeder", "q")
			enginetest.Enqueue(t, r.q, "k", "kept")
			enginetest.Enqueue(t, feeder, "", "b")
			enginetest.AwaitCounts(t, feeder, counts{Processed: 1})
			expect(inspect.Stopped, 0, "The channel was stopped by ann")
			r.await(counts{Processed: 1, Queued: 2})

			r.must(peer.StartChannel(ctx, "c"))
			r.await(counts{Processed: 2, Queued: 1})
			expect(inspect.Paused, 0, "Message")
			r.must(r.ResumeSource(ctx, "c"))
			expect(inspect.Running, all, "Message")
			r.wantSeen("one", "a", "b")
		})
	}
}

// A runCounter is a source that counts the nodes on which it runs.
type runCounter struct {
	running atomic.Int32
	single  bool
}

func (b *runCounter) IsSingleton() bool { return b.single }

func (b *runCounter) Run(ctx context.Context, _ devices.Emit) error {
	b.running.Add(1)
	defer b.running.Add(-1)
	<-ctx.Done()
	return nil
}
