package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// generation returns a channel whose names all end in suffix. Unless old is "-", each has renamed_from with the suffix old.
func generation(suffix, old, settings string) string {
	name := func(base string) string {
		if old == "-" {
			return "name: " + base + suffix
		}
		return "name: " + base + suffix + ", renamed_from: " + base + old
	}
	return fmt.Sprintf("{%s, devices: [{%s, type: tap}, {%s, type: queue, %s}, {%s, type: one}, {%s, type: two}]}",
		name("c"), name("in"), name("q"), settings, name("one"), name("two"))
}

func (r *rig) rename(suffix, old, settings string) {
	r.t.Helper()
	r.Rewrite(generation(suffix, old, settings))
	done, err := r.Reload(r.t.Context())
	r.must(err)
	equal(r.t, "the added and removed channels", len(done.Added)+len(done.Removed), 0)
	r.q = r.MustQueue(r.t, "c"+suffix, "q"+suffix)
}

func idempotencyKeys(calls []call, body string) (keys []string) {
	for _, c := range calls {
		if c.body == body {
			keys = append(keys, c.idempotencyKey)
		}
	}
	return slices.Compact(keys)
}

func TestRenamesKeepEverything(t *testing.T) {
	t.Parallel()
	const settings = "concurrency: 4, on_error: hold, dedup: {key: .}"
	r := newRig(t, generation("", "-", settings))
	r.must(r.q.PauseKey(t.Context(), "paused", "ann", ""))
	r.answer("two", devices.Fail(errors.New("422")))
	bad := r.emit(enginetest.Message("id-1", "held", "bad"))[0]
	r.await(counts{Errored: 1})
	r.answer("two", devices.Cancel(errors.New("down")))
	r.send("held", "behind")
	r.send("paused", "paused")
	r.send("k", "retrying")

	for i, step := range [][2]string{{"2", ""}, {"2", "-"}, {"3", "2"}, {"", "3"}, {"4", ""}} {
		r.awaitCalls("two", max(2, len(r.callsOf("two"))))
		r.rename(step[0], step[1], settings)
		if v := r.tap.Emit(t.Context(), enginetest.Message("id-1", "", "again")); !v[0].Duplicate {
			t.Fatalf("after step %d a redelivery gave %+v", i, v[0])
		}
		m := r.message(bad)
		equal(t, "the error's names", fmt.Sprint(m.Channel, " ", m.Queue, " ", m.Sender, " ", m.Device, " ", m.DeviceRemoved, historyOf(m)),
			strings.ReplaceAll("c# q# in# two# false [one#:pass two#:fail]", "#", step[0]))
	}
	r.must(r.q.Pause(t.Context(), "ann", ""))
	r.must(r.StopChannel(t.Context(), "c4", "ann", ""))
	r.must(r.PauseSource(t.Context(), "c4", "ann", ""))
	r.Stop()
	s := r.Setup
	s.Channels = []string{generation("5", "4", settings)}
	r.Node = enginetest.Start(t, s)
	r.q = r.MustQueue(t, "c5", "q5")
	status := r.status()
	stopped := status.Stop != nil && status.Stop.By == "ann"
	if !stopped || status.Pause == nil || status.SourcePause == nil || status.PausedKeys != 1 || status.HeldKeys != 1 {
		t.Fatalf("after a start with new names the queue is %+v", status)
	}

	r.script("two", nil)
	r.must(errors.Join(r.q.Resume(t.Context()), r.StartChannel(t.Context(), "c5"), r.ResumeSource(t.Context(), "c5")))
	r.send("k", "bad")
	r.await(counts{Processed: 1, Filtered: 1, Errored: 1, Queued: 2})
	equal(t, "the retrying message's idempotency keys", len(idempotencyKeys(r.callsOf("two"), "retrying")), 1)
	groups, err := r.q.ErrorGroups(t.Context(), "")
	r.must(err)
	equal(t, "the errors' device", groups.Groups[0].Device, "two5")
	equal(t, "the requeued under an old name",
		r.act(operate.BulkAction{Action: record.Requeue, Filter: &record.Filter{State: record.Errored, Device: "two3"}}).Done, 1)
	r.await(counts{Processed: 3, Filtered: 1, Queued: 1})
	r.wantSeen("one", "bad", "retrying", "behind")
	equalAll(t, "what is stranded", r.stranded())
}

func TestARenameKeepsASynchronousMessagesIdempotencyKey(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, generation("", "-", "mode: synchronous"))
	r.answer("two", devices.Fail(errors.New("422")))
	r.tap.Emit(t.Context(), enginetest.Message("id-1", "", "a"))
	r.rename("2", "", "mode: synchronous")
	r.tap.Emit(t.Context(), enginetest.Message("id-1", "", "a"))
	equal(t, "the calls and their keys", fmt.Sprint(len(r.callsOf("two")), len(idempotencyKeys(r.callsOf("two"), "a"))), "2 1")
}

func TestANodeWithTheOldFileSharesARenamedChannel(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRig(t, generation("", "-", ""))
	r.rename("2", "", "")
	r.answer("two", devices.Cancel(errors.New("down")))
	id := r.send("k", "a")[0]
	r.awaitCalls("two", 1)
	r.must(r.StopChannel(t.Context(), "c2", "ann", ""))

	old := r.join("old", generation("", "-", ""))
	if c, err := old.Channel(t.Context(), "c"); err != nil || c.Stop == nil || c.Stop.By != "ann" {
		t.Fatalf("on the node with the old file the stop is %+v: %v", c.Stop, err)
	}
	found, err := r.FindQueue(t.Context(), "c", "q")
	r.must(err)
	equal(t, "the queue under the other node's names", found.Loaded, r.q.Loaded)
	r.Stop()
	r.script("two", nil)
	r.must(old.StartChannel(t.Context(), "c"))
	enginetest.AwaitCounts(t, old.MustQueue(t, "c", "q"), counts{Processed: 1})
	r.wantSeen("one", "a")
	equal(t, "the idempotency keys of "+id, len(idempotencyKeys(r.callsOf("two"), "a")), 1)
}

func TestAnOldNameCanBeUsedAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(errors.New("422")))
	id := r.send("k", "a")[0]
	r.await(counts{Errored: 1})
	r.reload(channel("", "- {name: first, type: one, renamed_from: one}\n"))
	r.reload(channel("", named("first"), "- {name: one, type: two}\n"))
	r.script("one", nil)
	r.answer("two", devices.Fail(errors.New("422")))
	for range 2 {
		r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{id}})
		r.await(counts{Errored: 1})
	}
	r.wantSeen("one", "a", "a")
	r.wantSeen("two", "a", "a")
	equal(t, "where it stopped", r.message(id).Device, "one")
}

func TestAJobFollowsItsRenamedTarget(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	const target = "name: %s\n%sdevices: [{name: q, type: queue, disabled: true, quota: {messages: %d}}]"
	r := newRig(t, channel(""), fmt.Sprintf(target, "d", "", 1))
	ids := r.send("k", "a", "b", "c")
	r.await(counts{Processed: 3})
	_, err := r.q.Act(t.Context(), operate.BulkAction{Action: record.Copy, To: "d/q", IDs: ids})
	r.must(err)
	enginetest.AwaitCounts(t, r.MustQueue(t, "d", "q"), counts{Queued: 1})
	r.reload(channel(""), fmt.Sprintf(target, "e", "renamed_from: d\n", 3))
	enginetest.AwaitCounts(t, r.MustQueue(t, "e", "q"), counts{Queued: 3})
}

func TestAPreviewAndARefusalStoreNoName(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	broken := devices.ProcessorKind("broken", "Cannot be opened.", struct{}{}, func(struct{}, devices.Env) (devices.Processor, error) {
		return nil, errors.New("no such luck")
	})
	r := newRigWith(t, enginetest.Setup{Channels: []string{generation("", "-", "")}, Kinds: []devices.Kind{broken}})
	id := r.send("k", "a")[0]
	renamed := r.preview(generation("2", "", ""), sourceless("d"), sourceless("e", "- {name: x, type: broken}\n")).Renamed
	equalAll(t, "the renames", renamed, "c to c2", "c/in to c2/in2", "c/q to c2/q2", "c/one to c2/one2", "c/two to c2/two2")
	if _, err := r.Reload(t.Context()); !errors.Is(err, errs.ErrFailed) {
		t.Fatalf("the reload gave %v", err)
	}
	equal(t, "the message's channel", r.message(id).Channel, "c")
	if _, err := r.FindQueue(t.Context(), "d", "q"); !errors.Is(err, errs.ErrNotFound) {
		t.Errorf("looking for a queue of the refused files gave %v", err)
	}
}

func TestAMoveLiftsNoPause(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r, _ := newOrphanedRig(t, channel("", one, "- {name: second, type: two, renamed_from: two}\n"))
	old := r.oldQueue()
	r.must(old.Pause(t.Context(), "ann", ""))
	r.refused(old, moveAll(), "pause c/q first")
	r.must(errors.Join(old.Resume(t.Context()), old.PauseKey(t.Context(), "k", "ann", "")))
	r.refused(old, moveAll(), "pause the same keys in c/q")
	r.must(r.q.PauseKey(t.Context(), "k", "ann", ""))
	_, err := old.Act(t.Context(), moveAll())
	r.must(err)
	r.await(counts{Queued: 4})
	r.must(r.q.ResumeKey(t.Context(), "k"))
	r.await(counts{Processed: 4})
	r.wantSeen("one", "new")
}

func TestNodesThatReloadAtOnceAgreeOnARename(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	first := generation("", "-", "")
	r := newRig(t, first)
	nodes := []*enginetest.Node{r.Node, r.join("b", first), r.join("c", first)}
	var sent []string
	for step, old := range []string{"", "0", "1"} {
		suffix := fmt.Sprint(step)
		var reloading sync.WaitGroup
		for _, n := range nodes {
			sent = append(sent, fmt.Sprint(len(sent)))
			enginetest.Enqueue(t, n.MustQueue(t, "c"+old, "q"+old), "k", sent[len(sent)-1])
			n.Rewrite(generation(suffix, old, ""), sourceless("added"+suffix))
			reloading.Go(func() {
				if _, err := n.Reload(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		reloading.Wait()
	}
	for _, n := range nodes {
		enginetest.AwaitCounts(t, n.MustQueue(t, "c2", "q2"), counts{Processed: int64(len(sent))})
		enginetest.Enqueue(t, n.MustQueue(t, "added2", "q"), "", "a")
	}
	enginetest.AwaitCounts(t, r.MustQueue(t, "added2", "q"), counts{Processed: 3})
	r.wantSeen("two", sent...)
}
