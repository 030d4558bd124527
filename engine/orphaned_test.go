package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// oldChannel is c under another name, without its tap.
func oldChannel(settings string, rest ...string) string {
	return strings.NewReplacer("name: c\n", "name: old\n", "- {name: in, type: tap}\n", "").Replace(channel(settings, rest...))
}

func (r *rig) oldQueue() *operate.Queue {
	r.t.Helper()
	q, err := r.FindQueue(r.t.Context(), "old", "q")
	r.must(err)
	return q
}

func (r *rig) stranded() (all []string) {
	r.t.Helper()
	found, err := r.Stranded(r.t.Context())
	r.must(err)
	for _, s := range found {
		all = append(all, fmt.Sprintf("%s/%s@%s %d %d %d", s.Channel, s.Queue, s.Device, s.Waiting, s.Errored, s.Settled))
	}
	return all
}

func (r *rig) refused(q *operate.Queue, o operate.BulkAction, why string) {
	r.t.Helper()
	if _, err := q.Act(r.t.Context(), o); !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), why) {
		r.t.Fatalf("the action gave %v, want a refusal with %q", err, why)
	}
}

// newOrphanedRig leaves a message in each of four states in old/q, and one that is untried, and restarts without that channel.
func newOrphanedRig(t *testing.T, c string) (r *rig, ids []string) {
	r = newRig(t, c, oldChannel("fields: {body: .}", one, two))
	r.script("one", prefixBody)
	r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
		return map[string]devices.Result{
			"+done": devices.Pass(), "+later": devices.Delay(time.Now().Add(time.Hour)),
			"+bad": devices.Fail(errors.New("422")), "+stuck": devices.Cancel(errors.New("down")),
		}[string(m.Body())]
	})
	for _, body := range []string{"done", "later", "bad", "stuck", "new"} {
		ids = append(ids, enginetest.Enqueue(t, r.oldQueue(), "k", body))
	}
	r.awaitCalls("two", 4)
	r.Stop()
	r.script("two", nil)
	r.calls = nil
	r.restart(c)
	return r, ids
}

func moveAll() operate.BulkAction {
	return operate.BulkAction{Action: record.Move, To: "c/q", Filter: &record.Filter{}, By: "ann"}
}

func TestARenamedChannelsMessagesAreMovedAndResume(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r, ids := newOrphanedRig(t, channel("dedup: {key: '1'}", one, two))
	old := r.oldQueue()
	equalAll(t, "what is stranded", r.stranded(), "old/q@ 3 1 1")
	page, err := old.Messages(t.Context(), inspect.Listing{Filter: record.Filter{Fields: map[string]string{"body": "bad"}}})
	r.must(err)
	equal(t, "the messages with the field", len(page.Messages), 1)
	if _, _, err := old.Enqueue(t.Context(), devices.NewMessage(nil)); !errors.Is(err, errs.ErrNotFound) {
		t.Errorf("an orphaned queue answers a message with %v", err)
	}

	live := r.q
	r.q = old
	job := r.act(moveAll())
	equal(t, "the job", fmt.Sprint(job.Expected.Count, job.Done, job.Skipped), "4 4 0")
	r.await(counts{Processed: 5})
	enginetest.AwaitCounts(t, live, counts{Processed: 4})
	r.wantSeen("one", "new")
	r.wantSeen("two", "+later", "+bad", "+stuck", "+new")
	equal(t, "the second move", r.act(moveAll()).Done, 0)

	left := r.message(ids[2])
	equalAll(t, "the history", historyOf(left), "one:pass", "two:fail", ":move")
	equal(t, "where it went", left.History[2].To+" "+left.Reason, "c/q moved to c/q")
	trace, err := r.Trace(t.Context(), fmt.Sprintf("%x", left.TraceID))
	r.must(err)
	moved := trace.Subject
	equal(t, "the moved message", fmt.Sprint(moved.Channel, " ", moved.Key, " ", moved.Parent, moved.Fields), "c k "+ids[2]+" map[body:bad]")
	equal(t, "its body as received", r.body(fmt.Sprint(moved.ID), false), "bad")
}

func TestAMoveKeepsAMessageRestricted(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	c := channel("", one, two)
	r := newRig(t, c, oldChannel("", "- {name: one, type: one, restrict: true}\n", two))
	r.answer("two", devices.Fail(errors.New("422")))
	enginetest.Enqueue(t, r.oldQueue(), "k", "a")
	enginetest.AwaitCounts(t, r.oldQueue(), counts{Errored: 1})
	r.Stop()
	r.script("two", nil)
	r.restart(c)
	target := r.q
	r.q = r.oldQueue()
	r.act(moveAll())
	enginetest.AwaitCounts(t, target, counts{Processed: 1})
	equal(t, "the final mark", r.storedIn("c/q")[0].FinalRestricted, true)
}

func TestAMoveSkipsNoDeviceAndRepeatsOnlyOnRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	r, ids := newOrphanedRig(t, channel("", one))
	live := r.q
	r.q = r.oldQueue()
	r.act(operate.BulkAction{Action: record.Move, To: "c/q", IDs: ids[:2]})
	enginetest.AwaitCounts(t, live, counts{Errored: 1})
	r.wantSeen("one")
	r.act(operate.BulkAction{Action: record.Move, To: "c/q", IDs: ids[2:3], FromTop: true})
	enginetest.AwaitCounts(t, live, counts{Errored: 1, Processed: 1})
	r.wantSeen("one", "bad")
	equalAll(t, "what is stranded", r.stranded(), "c/q@two 0 1 0", "old/q@ 2 0 3")
}

func TestOnlyAnOperatorPurgesAnOrphanedQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	r, ids := newOrphanedRig(t, channel(""))
	r.Setup.Options.Retention = time.Nanosecond
	r.restart()
	purged, err := r.Maintenance.Maintain(t.Context())
	r.must(err)
	equal(t, "what retention purged", purged, 0)
	r.q = r.oldQueue()
	equal(t, "the queued", r.act(operate.BulkAction{Action: record.Purge, Filter: &record.Filter{State: record.Queued}}).Done, 2)
	r.await(counts{Delayed: 1, Errored: 1, Processed: 1})
	equal(t, "the rest", r.act(operate.BulkAction{Action: record.Purge, IDs: ids}).Done, 3)
	equal(t, "the counts", r.status().Counts, counts{})
	equalAll(t, "what is stranded", r.stranded())
}

func TestWaitingMessagesStayWhileANodeHasTheirQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r, _ := newOrphanedRig(t, channel("", one, two))
	before := r.oldQueue()
	s := r.Setup
	s.Channels = []string{oldChannel("disabled: true", one, two)}
	s.Options.Node = "other"
	other := enginetest.Start(t, s)
	enginetest.Eventually(t, func() error {
		if status, err := r.oldQueue().Status(t.Context()); err != nil || !status.Elsewhere {
			return fmt.Errorf("the other node does not have the queue: %w", err)
		}
		return nil
	})
	r.refused(r.oldQueue(), moveAll(), "still loaded on other")

	// This action was checked before the other node came.
	job, err := before.Act(t.Context(), moveAll())
	r.must(err)
	enginetest.Eventually(t, func() (err error) {
		job, err = r.Job(t.Context(), fmt.Sprint(job.ID))
		if !strings.Contains(job.Obstacle, "has the queue old/q loaded") {
			return fmt.Errorf("the job is %+v: %w", job, err)
		}
		return nil
	})
	equal(t, "the moved", job.Done, 0)
	other.Stop()
	r.await(counts{Processed: 4})
}

func TestAMoveKeepsOrderAndCountsOnceOverLostRepliesAndARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	const n, c = 1200, "mode: batch, quota: {messages: 450}"
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	r := newRigWith(t, enginetest.Setup{URL: proxy.URL, Channels: []string{channel(c, one), oldChannel("mode: batch", one)}})
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if m.Body()[len(m.Body())-1]%2 == 0 {
			return devices.Delay(time.Now().Add(time.Hour))
		}
		return devices.Fail(errors.New("422"))
	})
	var messages []*devices.Message
	for _, body := range numbers(n) {
		messages = append(messages, enginetest.Message(body, "", body))
	}
	r.oldQueue().Receive(t.Context(), messages)
	enginetest.AwaitCounts(t, r.oldQueue(), counts{Delayed: n / 2, Errored: n / 2})
	r.must(r.q.Pause(t.Context(), "ann", ""))
	r.restart(channel(c, two, one))
	r.script("one", nil)

	action := moveAll()
	action.FromTop = true
	_, err := r.oldQueue().Act(t.Context(), action)
	r.must(err)
	r.await(counts{Queued: 450})
	r.restart()
	r.must(r.q.Resume(t.Context()))
	proxy.LoseNextReply()
	r.await(counts{Processed: n})
	enginetest.AwaitCounts(t, r.oldQueue(), counts{Processed: n})
	r.wantSeen("two", numbers(n)...)
}

func TestOnlyErrorsCanBeMovedFromALoadedQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("on_error: hold, delete_body_on: [processed]", one), oldChannel("", one))
	r.answer("one", devices.Fail(errors.New("422")), "bad")
	ids := r.send("k", "bad", "held")
	r.await(counts{Errored: 1, Queued: 1})
	r.script("one", nil)
	r.refused(r.q, operate.BulkAction{Action: record.Move, To: "old/q", Filter: &record.Filter{}}, "only its errors")
	r.refused(r.q, operate.BulkAction{Action: record.Move, To: "old/q", Filter: &record.Filter{State: record.Processed}}, "can be copied")
	job := r.act(operate.BulkAction{Action: record.Move, To: "old/q", IDs: ids})
	equal(t, "the job", fmt.Sprint(job.Done, job.Skipped), "1 1")
	r.await(counts{Processed: 2})
	enginetest.AwaitCounts(t, r.oldQueue(), counts{Processed: 1})
	equal(t, "the original is erased", r.message(ids[0]).Erased, true)
}

func TestWaitingMessagesFindTheirDeviceByName(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	const first = "- {name: first, type: one}\n"
	r := newRig(t, channel("concurrency: 2", first, one, two))
	r.answer("two", devices.Cancel(errors.New("down")))
	id := r.send("", "a")[0]
	r.awaitCalls("two", 1)
	r.must(r.q.Pause(t.Context(), "ann", ""))
	r.restart(channel("", two, "- {name: last, type: one}\n"))
	equalAll(t, "what is stranded", r.stranded())
	r.restart(channel("", one))
	equalAll(t, "what is stranded", r.stranded(), "c/q@two 1 0 0")
	r.must(r.StartChannel(t.Context(), "c"))
	if m := r.message(id); !m.DeviceRemoved || !strings.Contains(m.WaitingReason, "was removed") {
		t.Errorf("the message waits because %q", m.WaitingReason)
	}

	r.restart(channel("", one, first, two))
	r.script("two", nil)
	r.must(r.StartChannel(t.Context(), "c"))
	r.must(r.q.Resume(t.Context()))
	r.await(counts{Processed: 1})
	r.wantSeen("one", "a", "a")
	m := r.message(id)
	was, now := m.History[0].Version, m.History[len(m.History)-1].Version
	if was == "" || was == now || now != m.LoadedVersion || m.History[1].Version != "" {
		t.Errorf("under the version %s, the history is %+v", m.LoadedVersion, m.History)
	}
}

func TestAWaitingMessageWhoseDeviceIsGoneIsErroredUntouched(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	const next = "- {name: next, type: queue}\n"
	r := newRig(t, channel("", one, two))
	r.answer("two", devices.Cancel(errors.New("down")))
	id := r.send("", "a")[0]
	r.awaitCalls("two", 1)
	r.restart(channel("", one, next, two))
	r.must(r.StartChannel(t.Context(), "c"))
	r.await(counts{Errored: 1})
	equalAll(t, "what is stranded", r.stranded(), "c/q@two 0 1 0")
	r.wantSeen("one", "a")

	r.script("two", nil)
	r.act(operate.BulkAction{Action: record.Move, To: "c/next", IDs: []string{id}})
	enginetest.AwaitCounts(t, r.MustQueue(t, "c", "next"), counts{Processed: 1})
	r.wantSeen("one", "a")
}

func TestResumeDevicesAreCountedExactly(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("disabled: true", one))
	conn, err := pgx.Connect(t.Context(), r.Setup.URL)
	r.must(err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `
		INSERT INTO sluice.pending (id, queue_id, size, meta_size, key, since, delayed, due_at, device)
		SELECT n, 1, 1, 2, '', now(), true, now() + interval '1h', CASE WHEN n % 5000 = 0 THEN 'two' ELSE 'one' END FROM generate_series(1, 20001) n;
		INSERT INTO sluice.tally (queue_id, delayed) VALUES (1, 20001)`)
	r.must(err)
	equalAll(t, "what is stranded", r.stranded(), "c/q@two 4 0 0")
}
