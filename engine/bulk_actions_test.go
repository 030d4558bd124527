package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
)

func errored() *record.Filter { return &record.Filter{State: record.Errored} }

func TestARequeueKeepsTheOrderAndResumes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("empty_sleep: 1h", one, two))
	r.answer("two", devices.Fail(errors.New("422")))
	const n = 1100 // more than two steps of a job
	ids := r.send("", numbers(n)...)
	r.await(counts{Errored: n})

	r.script("two", nil)
	r.must(r.q.Pause(t.Context(), "ada", ""))
	r.send("", "later")
	action := operate.BulkAction{Action: record.Requeue, Filter: errored(), By: "ada", Note: "fixed", Token: "click"}
	job := r.act(action)
	equal(t, "done", job.Done, n)
	equal(t, "the job of a second click", r.act(action).ID, job.ID)
	action.Action = record.Purge
	_, err := r.q.Act(t.Context(), action)
	equal(t, "another action under the same token is refused", errors.Is(err, errs.ErrInvalid), true)
	r.must(r.q.Resume(t.Context()))
	r.await(counts{Processed: n + 1})

	r.wantSeen("one", append(numbers(n), "later")...)
	r.wantSeen("two", slices.Concat(numbers(n), numbers(n), []string{"later"})...)
	if calls := r.callsOf("two"); calls[0].idempotencyKey == calls[n].idempotencyKey {
		t.Error("a deliberate resend kept its idempotency key")
	}
	m := r.message(ids[0])
	equalAll(t, "the history", historyOf(m), "one:pass", "two:fail", ":requeue", "two:pass")
	equal(t, "who and why", m.History[2].By+" "+m.History[2].Reason, "ada fixed")
}

func TestAJobTakesEachErrorOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(errors.New("422")))
	r.send("", numbers(600)...)
	r.await(counts{Errored: 600})
	r.act(operate.BulkAction{Action: record.Requeue, Filter: errored()})
	r.await(counts{Errored: 600})
	equal(t, "the calls", len(r.seen("one")), 1200)
}

func TestAMessageWhoseDeviceIsGoneCanStartFromTheTop(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", one, two))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody(append([]byte("+"), m.Body()...))
		return devices.Pass()
	})
	r.answer("two", devices.Fail(errors.New("422")))
	ids := r.send("", "a")
	r.await(counts{Errored: 1})
	r.script("two", nil)
	r.restart(channel("", one, "- {name: renamed, type: two}\n"))
	r.send("", "b")
	r.await(counts{Processed: 1, Errored: 1})

	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids})
	r.await(counts{Processed: 1, Errored: 1})
	if reason := r.message(ids[0]).Reason; !strings.Contains(reason, `"two" was removed`) {
		t.Errorf("the reason is %q", reason)
	}
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids, FromTop: true})
	r.await(counts{Processed: 2})
	r.wantSeen("two", "+a", "+b", "+a")
}

func TestShelveAndPurgeSkipMessagesInOtherStates(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("fields: {body: .}", one))
	r.answer("one", devices.Fail(errors.New("422")), "bad")
	ids := r.send("", "good", "bad")
	r.await(counts{Processed: 1, Errored: 1})
	job := r.act(operate.BulkAction{Action: record.Shelve, IDs: ids})
	equal(t, "done and skipped", [2]int64{job.Done, job.Skipped}, [2]int64{1, 1})
	r.await(counts{Processed: 1, Shelved: 1})

	r.must(r.q.Pause(t.Context(), "ada", ""))
	ids = append(ids, r.send("", "waits")...)
	job = r.act(operate.BulkAction{Action: record.Purge, IDs: ids})
	equal(t, "done and skipped", [2]int64{job.Done, job.Skipped}, [2]int64{2, 1})
	r.await(counts{Queued: 1})
	_, err := r.Message(t.Context(), ids[0])
	equal(t, "not found", errors.Is(err, errs.ErrNotFound), true)
	r.wantTrueCounts()
}
