package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/split"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

const splitByLines = "- {name: cut, type: split, by: lines}\n"

func newSplitRig(t *testing.T, channels ...string) *rig {
	return newRigWith(t, enginetest.Setup{Channels: channels, Kinds: []devices.Kind{split.Kind()}})
}

func (r *rig) queueAt(address string) *operate.Queue {
	r.t.Helper()
	channel, name, _ := strings.Cut(address, "/")
	return r.MustQueue(r.t, channel, name)
}

func (r *rig) awaitAt(address string, want counts) {
	r.t.Helper()
	enginetest.AwaitCounts(r.t, r.queueAt(address), want)
}

func (r *rig) storedIn(address string) []record.Summary {
	r.t.Helper()
	page, err := r.queueAt(address).Messages(r.t.Context(), inspect.Listing{OldestFirst: true, Limit: 1000})
	r.must(err)
	return page.Messages
}

func (r *rig) bodiesIn(address string) (bodies []string) {
	r.t.Helper()
	for _, id := range idsOf(r.storedIn(address)) {
		bodies = append(bodies, r.body(id, false))
	}
	return bodies
}

func (r *rig) awaitFullTarget(q *operate.Queue, address string) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		status, err := q.Status(r.t.Context())
		if err == nil && !strings.Contains(status.WaitingReason, "the queue "+address+" is full") {
			err = fmt.Errorf("the waiting reason is %q, which does not name %s", status.WaitingReason, address)
		}
		return err
	})
}

func TestHandOversKeepTraceParentAndKeyAndWakeTheirTargets(t *testing.T) {
	t.Parallel()
	const asleep = "empty_sleep: 1h"
	r := newSplitRig(t,
		channel(asleep, one, "- {name: whole, type: queue, empty_sleep: 1h, cache: 0}\n", splitByLines,
			"- {name: parts, type: queue, empty_sleep: 1h}\n",
			"- {name: fork, type: branch, routes: [{when: '. != \"C\"', to: d/q}, {when: '. == \"A\"', to: e/q}]}\n"),
		queueChannel("d", asleep, two), queueChannel("e", asleep))
	r.script("one", uppercaseBody)
	for round := range int64(2) {
		r.send("k", "a\nb\nc")
		r.awaitAt("d/q", counts{Processed: 2 * (round + 1)})
		r.awaitAt("e/q", counts{Processed: round + 1})
		r.awaitAt("c/parts", counts{Processed: 2 * (round + 1), Errored: round + 1})
	}
	r.wantSeen("two", "A", "B", "A", "B")
	equal(t, "the reason", r.storedIn("c/parts")[2].Reason, "no route fits")
	for i, m := range r.storedIn("e/q") {
		for _, parent := range []record.Summary{r.storedIn("c/parts")[3*i], r.storedIn("c/whole")[i], r.storedIn("c/q")[i]} {
			equal(t, "the parent", m.Parent, parent.ID)
			equal(t, "the trace id", m.TraceID, parent.TraceID)
			equal(t, "the key", m.Key, "k")
			m = parent
		}
	}
}

func TestAHandOverIsOneCommitAcrossCutConnections(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real retries")
	}
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	r := newRigWith(t, enginetest.Setup{URL: proxy.URL, Channels: []string{
		channel("", one, branchToAll("d/q", "e/q")), queueChannel("d", "disabled: true"), queueChannel("e", "empty_sleep: 1h", two),
	}})
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if strings.HasSuffix(string(m.Body()), "5") {
			proxy.LoseNextReply()
		}
		return devices.Pass()
	})
	r.send("", numbers(50)...)
	r.awaitCalls("two", 50)
	proxy.CancelCuts()
	equal(t, "some replies were lost", proxy.Lost() > 0, true)
	r.await(counts{Processed: 50})
	r.awaitAt("d/q", counts{Queued: 50})
	r.awaitAt("e/q", counts{Processed: 50})
	r.wantSeen("one", numbers(50)...)
	r.wantSeen("two", numbers(50)...)
	equalAll(t, "the copies that their parent's commit wrote", r.sqlColumn(`
		SELECT count(*)::text FROM sluice.message m
		JOIN sluice.outcome o ON m.parent_id BETWEEN o.id - o.earlier AND o.id AND o.xmin = m.xmin`), "100")
}

func TestAFullTargetMakesTheQueueWaitAndRepeatsNoSend(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for _, mode := range []string{"regular", "batch"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("mode: "+mode, one, branchToAll("d/q", "e/q")),
				queueChannel("d", "disabled: true"), queueChannel("e", "quota: {messages: 2}", two))
			r.script("one", uppercaseBody)
			r.must(r.queueAt("e/q").Pause(t.Context(), "ops", ""))
			r.send("k", "a", "b", "c", "d", "e")
			r.await(counts{Processed: 2, Queued: 3})
			r.awaitFullTarget(r.q, "e/q")
			r.restart()
			equalAll(t, "the target that has room", r.bodiesIn("d/q"), "A", "B")

			r.must(r.queueAt("e/q").Resume(t.Context()))
			r.awaitAt("e/q", counts{Processed: 5})
			r.wantSeen("one", "a", "b", "c", "d", "e")
			r.wantSeen("two", "A", "B", "C", "D", "E")
			equalAll(t, "the history of one that waited", historyOf(r.message(idsOf(r.storedIn("c/q"))[2])), "one:pass", "fork:pass")
		})
	}
}

func TestASenderAtTheServersQuotaBlocksNoHandOver(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{
		Channels: []string{channel("quota: {messages: 100}", one), queueChannel("d", "history: all", branchToAll("c/q"))},
		Options:  engine.Options{Quota: record.Quota{Bytes: 1}},
	})
	upstream := r.queueAt("d/q")
	r.must(upstream.Pause(t.Context(), "ops", ""))
	enginetest.Enqueue(t, upstream, "", "a")
	wait := r.sendBlocked("b")
	probes := r.awaitBlockedSender(upstream)
	r.must(upstream.Resume(t.Context()))
	wait()
	r.await(counts{Processed: 2 + probes})
}

func TestALoopWithQuotasEndsAtTheHopLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for option, limit := range map[int]int64{0: 16, 2: 2} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			t.Parallel()
			const tight = "quota: {messages: 1}"
			r := newRigWith(t, enginetest.Setup{
				Channels: []string{channel(tight, branchToAll("d/q")), queueChannel("d", tight+", cache: 0", branchToAll("c/q"))},
				Options:  engine.Options{MaxHops: option, Quota: record.Quota{Messages: 3}},
			})
			r.send("", numbers(5)...)
			r.await(counts{Processed: 5 * limit / 2, Errored: 5})
			r.awaitAt("d/q", counts{Processed: 5 * limit / 2})
			all := r.storedIn("c/q")
			equal(t, "the reason", all[len(all)-1].Reason,
				fmt.Sprintf("the message has come through %d branches, which is the hop limit; look for a loop that leads to d/q", limit))
		})
	}
}

func TestASplitGoesWholeOrNotAtAll(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	// With the race detector on a busy machine, 100,000 parts can take longer than the default time-out.
	const split = "- {name: cut, type: split, by: lines, timeout: 10m}\n"
	r := newSplitRig(t, channel("", split, "- {name: parts, type: queue, quota: {messages: 2}}\n", one))
	parts := r.queueAt("c/parts")
	r.must(parts.Pause(t.Context(), "ops", ""))
	ids := r.send("", strings.Repeat("x\n", 100_001), "\n", "a", "b\nc\nd")
	r.awaitFullTarget(r.q, "c/parts")
	r.await(counts{Errored: 1, Filtered: 1, Processed: 1, Queued: 1})
	equal(t, "the reason", r.message(ids[0]).Reason, "the message has more than 100000 parts; a file that a split reads directly from its source has no limit")
	equalAll(t, "the parts so far", r.bodiesIn("c/parts"), "a")
	r.must(parts.Resume(t.Context()))
	r.awaitAt("c/parts", counts{Processed: 4})
	r.wantSeen("one", "a", "b", "c", "d")
}

func TestASplitBeforeTheQueueSurvivesRedeliveryAndRequeue(t *testing.T) {
	t.Parallel()
	r := newSplitRig(t, "name: c\ndevices:\n- {name: in, type: tap}\n"+one+splitByLines+"- {name: q, type: queue, quota: {messages: 1}}\n"+two)
	r.answer("one", devices.Fail(errors.New("rejected")), "c\nd")
	ids := r.emit(enginetest.Message("m1", "", "a\nb"), enginetest.Message("m2", "", "c\nd"))
	r.await(counts{Processed: 2, Errored: 1})
	equal(t, "the second part's source id", r.storedIn("c/q")[1].SourceID, "m1#1")
	equal(t, "duplicate", r.tap.Emit(t.Context(), enginetest.Message("m1", "", "a\nb"))[0].Duplicate, true)
	r.script("one", nil)
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids})
	r.await(counts{Processed: 5})
	r.wantSeen("two", "a", "b", "a", "c", "d")
}
