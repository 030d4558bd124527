package engine_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// wantRisks previews the files, and expects one risk for each of the parts.
func (r *rig) wantRisks(file string, parts ...string) {
	r.t.Helper()
	risks := r.preview(file).Risks
	matches := len(risks) == len(parts)
	for i := 0; matches && i < len(parts); i++ {
		matches = strings.Contains(risks[i], parts[i])
	}
	if !matches {
		r.t.Errorf("the risks are %q, want %q, of the file\n%s", risks, parts, file)
	}
}

func TestBecomingSynchronousOverABacklogNeedsConfirming(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	const why = "new messages could overtake its waiting ones (1)"
	regular, synchronous := channel("", one), channel("mode: synchronous", one)
	r := newRig(t, regular)
	r.reload(synchronous)
	r.reload(regular)
	r.must(r.q.Pause(t.Context(), "ann", ""))
	r.send("k", "a")

	// A confirmation does not cover the next such edit.
	for range 2 {
		r.Rewrite(synchronous)
		r.wantConflict(engine.ReloadOptions{}, why)
		r.force(synchronous)
		r.reload(regular)
	}

	r.restart(synchronous)
	awaitStop(t, r.Node, "c", why)
	r.must(r.StartChannel(t.Context(), "c"))

	// What waits in a queue that is synchronous already is no risk.
	r.restart(synchronous)
	awaitStop(t, r.Node, "c", "")
	r.wantRisks(channel("mode: synchronous", one, two))
}

func TestDroppingAHoldNeedsConfirming(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	const dropped, ended = "the holds of errors in the queue c/q would be dropped", "would no longer have on_error: hold"
	holding := channel("on_error: hold", one)
	r := newRig(t, holding)
	r.wantRisks(channel("", one))
	r.answer("one", devices.Fail(errors.New("422")))
	r.send("k", "a")
	r.await(counts{Errored: 1})

	r.wantRisks(withQueueNamed("z", holding), dropped)
	r.wantRisks(withChannelNamed("d", holding), dropped)
	r.wantRisks(withQueueNamed("z, renamed_from: q", holding))
	r.wantRisks(channel("", one), ended)
	equalAll(t, "the risks of removing the channel", r.preview().Risks)

	r.script("one", nil)
	r.send("k", "b")
	r.restart(channel("", one))
	awaitStop(t, r.Node, "c", ended)
	r.wantSeen("one", "a")
	r.must(r.StartChannel(t.Context(), "c"))
	r.await(counts{Errored: 1, Processed: 1})
}

func TestForgettingIDsNeedsConfirming(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	const ids, keys = "does not know the source ids", "does not know the dedup keys"
	const front = "- {name: front, type: queue}\n"
	file := channel("dedup: {key: .}", one)
	otherSource := strings.Replace(file, "{name: in,", "{name: in2,", 1)
	r := newRig(t, file)
	r.wantRisks(withQueueNamed("z", otherSource))
	r.emit(enginetest.Message("id-1", "k", "a"))
	r.await(counts{Processed: 1})

	r.wantRisks(otherSource, ids)
	r.wantRisks(withPreQueue(file, front), ids)
	r.wantRisks(withQueueNamed("z", file), ids, keys)
	r.wantRisks(withChannelNamed("d", file), ids, keys)
	r.wantRisks(channel("", one, "- {name: later, type: queue, dedup: {key: .}}\n"), keys)
	r.wantRisks(strings.Replace(file, "{name: in,", "{name: in2, renamed_from: in,", 1))
	r.wantRisks(channel("", one))
	r.wantRisks(sourceless("c", one))
	equalAll(t, "the risks of removing the channel", r.preview().Risks)

	r.ageSourceIDs("1 year")
	r.wantRisks(withQueueNamed("z", otherSource))

	r.emit(enginetest.Message("id-2", "k", "b"))
	r.await(counts{Processed: 2})
	r.Rewrite(otherSource)
	r.wantConflict(engine.ReloadOptions{}, ids)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	r.must(err)
	t.Cleanup(func() { _ = log.Close() })
	r.Setup.Options.Log = slog.New(slog.NewTextHandler(log, nil))
	r.restart(otherSource)
	awaitStop(t, r.Node, "c", "")
	logged, err := os.ReadFile(log.Name())
	r.must(err)
	if !strings.Contains(string(logged), ids) {
		t.Errorf("the start did not warn; it logged %s", logged)
	}
	r.send("k", "c")
	r.await(counts{Processed: 3})
}

func TestAChannelThatWasRemovedEarlierIsNoRiskForAnotherSource(t *testing.T) {
	t.Parallel()
	file := channel("", one)
	r := newRig(t, file)
	r.emit(enginetest.Message("id-1", "k", "a"))
	r.await(counts{Processed: 1})
	r.Rewrite()
	_, err := r.Reload(t.Context())
	r.must(err)
	renamed := withChannelNamed("d", file)
	r.wantRisks(renamed, "does not know the source ids")
	r.wantRisks(strings.Replace(renamed, "type: tap", "type: tap, charset: latin1", 1))
}

func TestForgettingTheIDsOfAPICallersNeedsConfirming(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	file := sourceless("c", one)
	r := newRig(t, file)
	_, _, err := r.q.Enqueue(t.Context(), enginetest.Message("id-1", "k", "a"))
	r.must(err)
	r.await(counts{Processed: 1})
	r.wantRisks(withQueueNamed("z", file), "does not know the source ids")
	r.wantRisks(withPreQueue(file, "- {name: front, type: queue}\n"))
}

func TestSeveralEditsCannotHideASkipOrARepeat(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	three := named("three")
	r := newRig(t, channel("", one, two, three))
	r.answer("two", devices.Fail(errors.New("422")))
	id := r.send("k", "a")[0]
	r.await(counts{Errored: 1})

	// A processed message shows that the queue runs under the new file, before the next edit.
	r.script("two", nil)
	var processed int64
	edit := func(load func(...string) engine.Reload, rest ...string) {
		load(channel("", rest...))
		r.send("k", "b")
		processed++
		r.await(counts{Errored: 1, Processed: processed})
	}

	const removed = `can continue after the removed device "two", and in the new order of devices they would skip `
	r.wantRisks(channel("", three, one), removed+`"three"`)
	edit(r.reload, two, three)
	r.wantRisks(channel("", two, three, one), `repeat "one"`)
	edit(r.force, one, two, three)

	edit(r.reload, one, three)
	r.wantRisks(channel("", named("new"), one, three), removed+`"new"`)
	edit(r.force, named("new"), one, three)
	edit(r.reload, named("new"), one, three, named("last"))
	r.act(operate.BulkAction{Action: record.Requeue, Next: true, IDs: []string{id}})
	r.await(counts{Processed: processed + 1})
}

func TestACorrectionAfterAStartIsReportedAsARename(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	waiting := strings.Replace(sourceless("d", one), "queue}", "queue, disabled: true}", 1)
	r := newRig(t, channel(""), waiting)
	enginetest.Enqueue(t, r.MustQueue(t, "d", "q"), "k", "a")
	report := func(done engine.Reload) string {
		return fmt.Sprint(done.Added, done.Changed, done.Removed, done.Renamed)
	}

	renamed := strings.Replace(waiting, "name: d\n", "name: e\n", 1)
	r.restart(channel(""), renamed)
	awaitStop(t, r.Node, "e", "d/q is not in the files")
	equal(t, "the channel's correction", report(r.reload(channel(""), "renamed_from: d\n"+renamed)), "[] [e] [] [d to e]")

	r.restart(channel(""), withQueueNamed("z", renamed))
	awaitStop(t, r.Node, "e", "e/q is not in the files")
	equal(t, "the queue's correction", report(r.reload(channel(""), withQueueNamed("z, renamed_from: q", renamed))), "[] [e] [] [e/q to e/z]")
}
