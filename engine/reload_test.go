package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func (r *rig) reload(channels ...string) engine.Reload {
	r.t.Helper()
	r.Rewrite(channels...)
	done, err := r.Reload(r.t.Context())
	r.must(err)
	r.q = r.MustQueue(r.t, "c", "q")
	return done
}

func TestAReloadDrainsTheChangedChannelAndLeavesTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one), sourceless("same", two), sourceless("gone"))
	before, untouched := r.q, r.MustQueue(t, "same", "q")
	release := r.blockOrCancel("one")
	ids := r.send("k", "a", "b")
	r.awaitCalls("one", 1)

	r.Rewrite(channel("", two), sourceless("same", two), sourceless("new"))
	var done engine.Reload
	var err error
	var reloading sync.WaitGroup
	reloading.Go(func() { done, err = r.Reload(t.Context()) })
	enginetest.Eventually(t, func() error { _, err := r.Queue("new", "q"); return err })
	enginetest.Enqueue(t, untouched, "", "meanwhile")
	enginetest.AwaitCounts(t, untouched, counts{Processed: 1})
	enginetest.Enqueue(t, before, "k", "c")
	r.wantSeen("two", "meanwhile")

	release()
	reloading.Wait()
	r.must(err)
	equal(t, "the reload", fmt.Sprint(done.Added, done.Changed, done.Removed, done.Unchanged), "[new] [c] [gone] [same]")
	equal(t, "the unchanged queue", r.MustQueue(t, "same", "q").Loaded, untouched.Loaded)
	r.send("k", "d")
	r.await(counts{Processed: 4})
	r.wantSeen("one", "a")
	r.wantSeen("two", "meanwhile", "b", "c", "d")
	if first, second := r.message(ids[0]).History[0].Version, r.message(ids[1]).History[0].Version; first == second || first == "" {
		t.Errorf("the versions before and after are %q and %q", first, second)
	}
}

func TestAReloadInterruptsADeviceAtTheDeadline(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one)}, Options: engine.Options{StopTimeout: 50 * time.Millisecond}})
	r.blockOrCancel("one")
	r.send("k", "a")
	r.awaitCalls("one", 1)
	r.script("one", nil)
	r.reload(channel("", one, two))
	r.await(counts{Processed: 1})
	calls := r.callsOf("one")
	equal(t, "the repeat's idempotency key", calls[1].idempotencyKey, calls[0].idempotencyKey)
}

func TestABadReloadChangesNothing(t *testing.T) {
	t.Parallel()
	broken := devices.ProcessorKind("broken", "Cannot be opened.", struct{}{}, func(struct{}, devices.Env) (devices.Processor, error) {
		return nil, errors.New("no such luck")
	})
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one)}, Kinds: []devices.Kind{broken}})
	for cause, bad := range map[string]string{
		"channel-1.yaml:4": sourceless("d", "- {name: x, type: nonsense}\n"),
		"no such luck":     sourceless("d", "- {name: x, type: broken}\n"),
	} {
		r.Rewrite(channel("", two), bad)
		if _, err := r.Reload(t.Context()); !errors.Is(err, errs.ErrFailed) || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error is %v, and should name %q", err, cause)
		}
		equal(t, "the queue", r.MustQueue(t, "c", "q").Loaded, r.q.Loaded)
	}
	r.send("k", "a")
	r.await(counts{Processed: 1})
	r.wantSeen("one", "a")
}

func TestAnUnchangedChannelFollowsItsTargetAndMasksNewSecrets(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	source := channel("", "- {name: fork, type: branch, routes: [{when: 'true', to: d/q}]}\n")
	target := "name: d\ndescription: ${secret:WORD}\ndevices:\n- {name: q, type: queue, empty_sleep: 1h, fields: {n: .n}}\n" + one
	r := newRigWith(t, enginetest.Setup{Channels: []string{source, sourceless("d")}, Env: map[string]string{"WORD": "open-sesame"}})
	equalAll(t, "the changed channels", r.reload(source, target).Changed, "d")
	r.answer("one", devices.Fail(errors.New("wrong word: open-sesame")))
	r.send("k", `{"n": 7}`)
	enginetest.AwaitCounts(t, r.MustQueue(t, "d", "q"), counts{Errored: 1})
	m := r.message("2")
	equal(t, "the field and reason", m.Fields["n"]+" "+m.Reason, "7 wrong word: [redacted]")

	r.Setup.Env["WORD"] = "another-word"
	equalAll(t, "the channels that a new secret changes", r.reload(source, target).Changed, "d")
}

func TestAReloadThatStrandsMessagesNeedsConfirming(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	waiting := "name: d\ndevices:\n- {name: q, type: queue, disabled: true}\n"
	r := newRig(t, channel(""), waiting)
	removed := r.MustQueue(t, "d", "q")
	enginetest.Enqueue(t, removed, "", "a")
	preview := r.preview(channel(""))
	if len(preview.Risks) != 1 || !strings.Contains(preview.Risks[0], "d/q") {
		t.Fatalf("the preview's risks are %q", preview.Risks)
	}
	r.wantConflict(engine.ReloadOptions{}, preview.Risks[0])
	equal(t, "the queue after a refusal", r.MustQueue(t, "d", "q").Loaded, removed.Loaded)
	equalAll(t, "the confirmed risks", r.force(channel("")).Risks, preview.Risks...)
	if _, _, err := removed.Enqueue(t.Context(), devices.NewMessage(nil)); err == nil {
		t.Error("a removed queue took a message")
	}
	r.reload(channel(""), sourceless("d"))
	enginetest.AwaitCounts(t, r.MustQueue(t, "d", "q"), counts{Processed: 1})
}

func TestQueuesSpreadAndDrainBeforeTheyMove(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	names := []string{"c", "d", "e", "f", "g", "h"}
	var files []string
	for _, name := range names {
		files = append(files, sourceless(name, one))
	}
	r := newRigWith(t, enginetest.Setup{Channels: files, Options: engine.Options{Node: "a"}})
	awaitOwners := func(want string) {
		t.Helper()
		enginetest.Eventually(t, func() error {
			owned := map[string]int{}
			all, err := r.Channels(t.Context())
			for _, c := range all {
				owned[c.Devices[0].Queue.Owner]++
			}
			if fmt.Sprint(owned) != want {
				return fmt.Errorf("the owners are %v, want %s: %w", owned, want, err)
			}
			return nil
		})
	}
	join := func(name string) *enginetest.Node {
		s := r.Setup
		s.Options.Node = name
		return enginetest.Start(t, s)
	}
	release := r.blockOrCancel("one")
	for _, name := range names {
		enginetest.Enqueue(t, r.MustQueue(t, name, "q"), "", name)
	}
	r.awaitCalls("one", len(names))
	b, c := join("b"), join("c")
	enginetest.Eventually(t, func() error {
		if done, err := r.ReloadWith(t.Context(), engine.ReloadOptions{AllNodes: true}); done.OtherNodes != 2 {
			return fmt.Errorf("there are %d other nodes: %w", done.OtherNodes, err)
		}
		return nil
	})
	release()
	awaitOwners("map[a:2 b:2 c:2]")
	b.Stop()
	awaitOwners("map[a:3 c:3]")
	equal(t, "the number of calls", len(r.callsOf("one")), len(names))

	c.Rewrite(files[0])
	_, err := r.ReloadWith(t.Context(), engine.ReloadOptions{AllNodes: true})
	r.must(err)
	awaitOwners("map[a:5 c:1]")
}

func TestARaisedQuotaFreesAHandOverThatWaits(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	source := channel("", "- {name: fork, type: branch, routes: [{when: 'true', to: d/q}]}\n")
	const target = "name: d\ndevices:\n- {name: q, type: queue, disabled: true, quota: {messages: %d}}\n"
	r := newRig(t, source, fmt.Sprintf(target, 1))
	ids := r.send("k", "a", "b")
	enginetest.Eventually(t, func() error {
		if reason := r.message(ids[1]).Reason; !strings.Contains(reason, "d/q is full") {
			return fmt.Errorf("the second message's reason is %q", reason)
		}
		return nil
	})
	r.reload(source, fmt.Sprintf(target, 2))
	enginetest.AwaitCounts(t, r.MustQueue(t, "d", "q"), counts{Queued: 2})
}

func TestAReloadClearsRemovedAlertsAndCarriesTheCountersOn(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	h := newHook(t)
	alerting := fmt.Sprintf("alerts: [{name: errors, when: open_errors}], notify: [{webhook: %q}]", h.url)
	r := newRigWith(t, enginetest.Setup{
		Channels: []string{channel(alerting, one, two), sourceless("gone")}, Options: engine.Options{Node: "a"}, Alerts: quickAlerts(),
	})
	r.answer("one", devices.Fail(errors.New("no")))
	r.send("k", "a")
	h.await(t, "errors opened")
	r.reload(channel("", one))
	h.await(t, "errors opened", "errors removed")

	r.send("k", "b")
	r.await(counts{Errored: 2})
	readings := r.Readings(t.Context())
	equal(t, "the numbers of queues and devices", fmt.Sprint(len(readings.Queues), len(readings.Devices)), "1 2")
	equal(t, "what the queue has received", readings.Queues[0].Totals.Received.Load(), 2)
	equal(t, "the device's failures", readings.Devices[1].Results[devices.Failed], 2)
}
