package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func (r *rig) preview(channels ...string) engine.Reload {
	r.t.Helper()
	r.Rewrite(channels...)
	planned, err := r.ReloadWith(r.t.Context(), engine.ReloadOptions{DryRun: true})
	r.must(err)
	return planned
}

func (r *rig) force(channels ...string) engine.Reload {
	r.t.Helper()
	r.Rewrite(channels...)
	done, err := r.ReloadWith(r.t.Context(), engine.ReloadOptions{Force: true})
	r.must(err)
	r.q = r.MustQueue(r.t, "c", "q")
	return done
}

func (r *rig) wantConflict(o engine.ReloadOptions, why string) {
	r.t.Helper()
	if _, err := r.ReloadWith(r.t.Context(), o); !errors.Is(err, errs.ErrConflict) || !strings.Contains(err.Error(), why) {
		r.t.Fatalf("the reload gave %v, want a refusal with %q", err, why)
	}
}

// awaitStop waits until a channel is stopped for a reason, or with "" until it is not stopped.
func awaitStop(t *testing.T, n *enginetest.Node, channel, why string) {
	t.Helper()
	enginetest.Eventually(t, func() error {
		c, err := n.Channel(t.Context(), channel)
		runs := c.Stop == nil && why == ""
		stopped := c.Stop != nil && why != "" && strings.Contains(c.Stop.Reason, why)
		if err == nil && !runs && !stopped {
			err = fmt.Errorf("the stop of %s is %+v, want %q", channel, c.Stop, why)
		}
		return err
	})
}

// join starts another node on the rig's database, and waits until the rig sees it.
func (r *rig) join(name string, channels ...string) *enginetest.Node {
	r.t.Helper()
	s := r.Setup
	s.Options.Node = name
	s.Channels = channels
	n := enginetest.Start(r.t, s)
	enginetest.Eventually(r.t, func() error {
		cluster, err := n.Nodes(r.t.Context())
		for _, node := range cluster.Nodes {
			if node.IsThisNode {
				return nil
			}
		}
		return fmt.Errorf("%s has not joined: %w", name, err)
	})
	return n
}

func TestANewOrderOfDevicesNeedsConfirming(t *testing.T) {
	t.Parallel()
	three, four, next := named("three"), named("four"), "- {name: next, type: queue}\n"
	r := newRig(t, channel("", one, two, three, four))
	r.answer("two", devices.Fail(errors.New("422")))
	id := r.send("k", "bad")[0]
	r.await(counts{Errored: 1})

	risk := func(effect string) string {
		return `the queue c/q has messages (0 waiting and 1 errored) that resume at the device "two", and in the new order of devices they would ` +
			effect
	}
	equalAll(t, "a swap beyond the resume point", r.preview(channel("", one, two, four, three)).Risks)
	equalAll(t, "a removal before it, and an addition beyond it", r.preview(channel("", two, named("new"))).Risks)
	equalAll(t, "an addition before it", r.preview(channel("", one, named("new"), two)).Risks, risk(`skip "new"`))
	equalAll(t, "an addition ahead of the queue", r.preview(withPreQueue(channel("", one, two), named("new"))).Risks, risk(`skip "new"`))
	equalAll(t, "a move to a later stage", r.preview(channel("", two, next, one)).Risks, risk(`repeat "one"`))

	swapped := channel("", three, two, one, four)
	r.Rewrite(swapped)
	r.wantConflict(engine.ReloadOptions{}, "sluice reload --force")
	equal(t, "the queue after a refusal", r.MustQueue(t, "c", "q").Loaded, r.q.Loaded)
	equalAll(t, "the confirmed risks", r.force(swapped).Risks, risk(`skip "three" and repeat "one"`))

	r.script("two", nil)
	r.restart(swapped)
	r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{id}})
	r.await(counts{Processed: 1})
	equalAll(t, "the history", historyOf(r.message(id)), "one:pass", "two:fail", ":requeue", "two:pass", "one:pass", "four:pass")
}

func TestADeviceThatCrossesAQueueNeedsConfirming(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	const next = "- {name: next, type: queue, disabled: true}\n"
	r := newRig(t, channel("", one, next, two))
	r.send("k", "a")
	r.await(counts{Processed: 1})
	equalAll(t, "the risks of a move", r.preview(channel("", one, two, next)).Risks,
		`the queue c/next has messages (1 waiting and 0 errored) that have yet to start its stage, and in the new order of devices they would skip "two"`)
	equalAll(t, "the risks of an addition to a finished stage", r.preview(channel("", one, named("new"), next, two)).Risks)

	r.join("other", channel("", one, next, two))
	r.Rewrite(withPreQueue(channel("", next, two), one))
	r.wantConflict(engine.ReloadOptions{}, "stop the channel until every node has the new order")
	r.must(r.StopChannel(t.Context(), "c", "ann", ""))
	r.reload(withPreQueue(channel("", next, two), one))
}

// A counter is a source that emits 0, 1, 2 and so on, until it is stopped.
type counter struct {
	sent    atomic.Int64
	stopped atomic.Bool
}

func (c *counter) Run(ctx context.Context, emit devices.Emit) error {
	for backoff.Sleep(ctx, 2*time.Millisecond) {
		if c.stopped.Load() {
			continue
		}
		v := emit(context.WithoutCancel(ctx), enginetest.Message("", "k", fmt.Sprint(c.sent.Load())))
		if v[0].Err == nil {
			c.sent.Add(1)
		}
	}
	return nil
}

func TestDevicesAreAddedAndMovedOnABusyChannel(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	source := new(counter)
	busy := func(file string) string { return strings.Replace(file, "type: tap", "type: counter", 1) }
	r := newRigWith(t, enginetest.Setup{Channels: []string{busy(channel("", one))}, Kinds: []devices.Kind{sourceKind("counter", source)}})
	for _, file := range []string{
		channel("", two, one), withPreQueue(channel("", one), two), withPreQueue(channel("", two), one),
		channel("", one), withPreQueue(channel("", one), two),
	} {
		r.awaitCalls("one", len(r.callsOf("one"))+5)
		r.reload(busy(file))
	}
	source.stopped.Store(true)
	r.restart(busy(withPreQueue(channel("", one), two)))
	sent := source.sent.Load()
	r.await(counts{Processed: sent})
	r.wantSeen("one", numbers(int(sent))...)
}

func TestAMessageThatFailsDuringTheSwitchStopsTheChannel(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	release := make(chan struct{})
	r.script("one", func(context.Context, *devices.Message) devices.Result {
		<-release
		return devices.Cancel(errors.New("down"))
	})
	r.send("k", "a")
	r.awaitCalls("one", 1)
	r.Rewrite(channel("", two, one))
	var reloading sync.WaitGroup
	var err error
	reloading.Go(func() { _, err = r.Reload(t.Context()) })
	enginetest.Eventually(t, func() error {
		if r.MustQueue(t, "c", "q").Loaded == r.q.Loaded {
			return errors.New("the check has not passed yet")
		}
		return nil
	})
	r.script("one", nil)
	close(release)
	reloading.Wait()
	r.must(err)

	awaitStop(t, r.Node, "c", `would skip "two"`)
	r.wantSeen("one", "a")
	r.must(r.StartChannel(t.Context(), "c"))
	r.await(counts{Processed: 1})
	r.wantSeen("two")
}

func TestAStartLeavesAnEditedChannelStopped(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	waiting := strings.Replace(sourceless("d", one), "queue}", "queue, disabled: true}", 1)
	r := newRig(t, channel("", two), waiting)
	enginetest.Enqueue(t, r.MustQueue(t, "d", "q"), "k", "a")

	otherQueue := strings.Replace(sourceless("d", one), "name: q", "name: inbox", 1)
	for file, why := range map[string]string{
		otherQueue: "the queue d/q is not in the files", sourceless("e", one): "the queue d/q is not in the files",
	} {
		name := file[len("name: "):][:1]
		for range 2 {
			r.restart(channel("", two), file)
			awaitStop(t, r.Node, name, why)
			awaitStop(t, r.Node, "c", "")
		}
	}
	r.send("k", "b")
	r.await(counts{Processed: 1})

	// A node without the channel is no edit, and the right file needs no confirming.
	r.restart(channel("", two))
	awaitStop(t, r.Node, "c", "")
	r.restart(channel("", two), "renamed_from: d\n"+strings.Replace(sourceless("e", one), "name: q", "name: inbox, renamed_from: q", 1))
	enginetest.AwaitCounts(t, r.MustQueue(t, "e", "inbox"), counts{Processed: 1})
	equalAll(t, "what is stranded", r.stranded())
}

func TestAConfirmationOnOneNodeStartsTheOthers(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	const extra = "- {name: extra, type: queue}\n"
	r := newRig(t, channel(""), sourceless("d", extra))
	r.must(r.MustQueue(t, "d", "extra").PauseKey(t.Context(), "k", "ann", ""))
	r.restart(channel(""), sourceless("d", one))
	other := r.join("other", sourceless("d", one))
	awaitStop(t, other, "d", "the pauses of keys in the queue d/extra would be dropped")
	enginetest.Enqueue(t, r.MustQueue(t, "d", "q"), "", "a")
	done := r.reload(channel("", two), sourceless("d", one))
	if len(done.Warnings) != 1 || !strings.Contains(done.Warnings[0], "d stays stopped") {
		t.Errorf("a reload of another channel warns of %q", done.Warnings)
	}
	r.wantSeen("one")

	r.force(channel("", two), sourceless("d", one))
	awaitStop(t, other, "d", "")
	enginetest.AwaitCounts(t, r.MustQueue(t, "d", "q"), counts{Processed: 1})
}

func TestOnlyTheLastNodeWithAChannelNeedsToConfirmItsRemoval(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRig(t, channel(""), sourceless("d"))
	r.must(r.PauseSource(t.Context(), "c", "ann", ""))
	r.must(r.StopChannel(t.Context(), "d", "ann", ""))
	other := r.join("other", sourceless("d"), sourceless("e"))
	r.Rewrite(channel(""))
	r.wantConflict(engine.ReloadOptions{AllNodes: true}, "the stop of the channel d would be dropped")
	r.reload(channel(""))
	enginetest.Eventually(t, func() error {
		other.Rewrite(sourceless("e"))
		if planned, err := other.ReloadWith(t.Context(), engine.ReloadOptions{DryRun: true}); len(planned.Risks) != 1 {
			return fmt.Errorf("the last node's risks are %q: %w", planned.Risks, err)
		}
		return nil
	})
}

func TestAConfirmationCoversOnlyWhatWasPreviewed(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	secret := "description: ${secret:WORD}\n" + channel("", one)
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel(""), sourceless("d")}, Env: map[string]string{"WORD": "first-word"}})
	plan := r.preview(secret).Plan
	r.must(r.MustQueue(t, "d", "q").Pause(t.Context(), "ann", ""))
	r.wantConflict(engine.ReloadOptions{Plan: plan, Force: true}, "the pause of the queue d/q")

	plan = r.preview(secret).Plan
	r.wantConflict(engine.ReloadOptions{Plan: plan}, "the pause of the queue d/q")
	r.Setup.Env["WORD"] = "second-word"
	r.wantConflict(engine.ReloadOptions{Plan: plan, Force: true}, "no longer what the preview showed")

	// Of two other nodes, only the one with the previewed files follows.
	same, different := r.join("same", sourceless("d"), sourceless("e")), r.join("different", sourceless("d"), sourceless("e"))
	same.Rewrite(sourceless("e", one))
	different.Rewrite(sourceless("e", two))
	r.Rewrite(secret, sourceless("e", one))
	preview, err := r.ReloadWith(t.Context(), engine.ReloadOptions{DryRun: true, AllNodes: true})
	r.must(err)
	_, err = r.ReloadWith(t.Context(), engine.ReloadOptions{Plan: preview.Plan, Force: true, AllNodes: true})
	r.must(err)
	enginetest.Eventually(t, func() error {
		cluster, err := r.Nodes(t.Context())
		if _, kept := same.Queue("d", "q"); kept == nil || len(cluster.Refused) != 1 || cluster.Refused[0].Node != "different" {
			return fmt.Errorf("the refused reloads are %+v: %w", cluster.Refused, err)
		}
		return nil
	})
	different.MustQueue(t, "d", "q")
}

func TestErrorsAtARemovedDeviceContinueAtTheNext(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("", one, two, named("last")))
	r.script("one", prefixBody)
	r.answer("two", devices.Fail(errors.New("422")))
	ids := r.send("k", "a", "b")
	r.await(counts{Errored: 2})
	next := operate.BulkAction{Action: record.Requeue, Next: true, Filter: &record.Filter{State: record.Errored}, Limit: 1}
	r.refused(r.q, next, "no removed device")

	warnings := r.reload(channel("", one, named("last"))).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], `continue at the next device, which goes on with "last"`) {
		t.Fatalf("the reload warns of %q", warnings)
	}
	r.answer("one", devices.Fail(errors.New("no")), "c")
	ids = append(ids, r.send("k", "c")...)
	r.await(counts{Errored: 3})
	r.script("one", nil)
	equal(t, "the first job's count", r.act(next).Done, 1)
	r.await(counts{Errored: 2, Processed: 1})

	// With no device left after it, a message is done.
	r.reload(channel("", one))
	job := r.act(operate.BulkAction{Action: record.Requeue, Next: true, IDs: ids})
	equal(t, "the second job", fmt.Sprint(job.Expected.Count, job.Done, job.Skipped), "1 1 2")
	r.await(counts{Errored: 1, Processed: 2})
	r.wantSeen("one", "a", "b", "c", "+a")
}
