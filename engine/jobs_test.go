package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func (r *rig) startJob(o operate.BulkAction) string {
	r.t.Helper()
	job, err := r.q.Act(r.t.Context(), o)
	r.must(err)
	return fmt.Sprint(job.ID)
}

func (r *rig) awaitJob(id string, reached func(record.Job) bool) (job record.Job) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() (err error) {
		job, err = r.Job(r.t.Context(), id)
		if err == nil && !reached(job) {
			err = fmt.Errorf("the job is not there yet: %+v", job)
		}
		return err
	})
	return job
}

func TestACopyThatWaitsForADeviceDoesNotShowItsReasonToViewers(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel(""))
	id := r.tap.Emit(t.Context(), enginetest.Message("1", "k", "card 4111"))[0].ID
	r.await(counts{Processed: 1})
	r.answer("one", devices.Cancel(errors.New("no answer for card 4111")))
	r.restart(channel(""), "name: other\ndevices:\n- {name: in, type: tap}\n"+one+"- {name: q, type: queue}\n")

	jobID := r.startJob(operate.BulkAction{Action: record.Copy, To: "other/q", IDs: []string{id}})
	r.awaitJob(jobID, func(j record.Job) bool { return j.Obstacle != "" })
	job, err := r.As(account.Viewer).Job(t.Context(), jobID)
	r.must(err)
	equal(t, "the obstacle", job.Obstacle, "the device one ahead of other/q cannot work now")
}

func TestCopiesComeOnceAndInOrderOverAQuotaARestartAndTwoNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts several nodes")
	}
	t.Parallel()
	r := newRig(t, channel(""), otherChannel("quota: {messages: 70}, fields: {n: .}, order_by: '$key + \"!\"'"))
	const n = 300
	ids := r.send("k", numbers(n)...)
	r.await(counts{Processed: n})
	r.must(r.MustQueue(t, "other", "q").Pause(t.Context(), "ada", ""))
	id := r.startJob(operate.BulkAction{Action: record.Copy, To: "other/q", Filter: &record.Filter{State: record.Processed}, By: "ada"})
	job := r.awaitJob(id, func(j record.Job) bool { return strings.Contains(j.Obstacle, "no room") })
	equal(t, "the copies that fit", job.Done, 70)
	equal(t, "the count beforehand", job.Expected.Count, n)

	r.restart()
	enginetest.Start(t, r.Setup)
	other := r.MustQueue(t, "other", "q")
	r.must(other.Resume(t.Context()))
	r.awaitJob(id, func(j record.Job) bool { return j.State() == "done" && j.Done == n })
	enginetest.AwaitCounts(t, other, counts{Processed: n})
	r.await(counts{Processed: n})
	r.wantSeen("two", numbers(n)...)

	page, err := other.Messages(t.Context(), inspect.Listing{Filter: record.Filter{Fields: map[string]string{"n": numbers(n)[99]}}})
	r.must(err)
	made := page.Messages[0]
	equal(t, "the parent and the key", fmt.Sprint(made.Parent, " ", made.Key), ids[99]+" k!")
	equal(t, "the trace", made.TraceID, r.message(ids[99]).TraceID)
	equalAll(t, "the history", historyOf(r.message(fmt.Sprint(made.ID))), ":copy", "two:pass")
}

func TestACopyTakesLargeAndEmptyBodiesAndSkipsErasedOnes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("delete_body_on: [filtered]", one), otherChannel("history: none"))
	r.answer("one", devices.Filter("no"), "erased")
	bodies := []string{strings.Repeat("a", 9<<20), "", "erased", "\x00\xff"}
	ids := r.send("", bodies...)
	r.await(counts{Processed: 3, Filtered: 1})
	job := r.act(operate.BulkAction{Action: record.Copy, To: "other/q", IDs: append(ids, "999999")})
	equalAll(t, "counted, done and skipped", []int64{job.Expected.Count, job.Done, job.Skipped}, 3, 3, 2)
	r.awaitCalls("two", 3)
	equal(t, "the bodies are the same", slices.Equal(r.seen("two"), slices.Delete(bodies, 2, 3)), true)
}

func TestASlowJobBlocksNoOtherAndCanBeCancelled(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(errors.New("no")))
	ids := r.send("", numbers(6)...)
	r.await(counts{Errored: 6})
	slow := r.startJob(operate.BulkAction{Action: record.Purge, Filter: errored(), PerSecond: 0.001})
	r.awaitJob(slow, func(j record.Job) bool { return j.Done == 1 })
	r.restart()
	equal(t, "a paced job that came later", r.act(operate.BulkAction{Action: record.Shelve, IDs: ids[3:], PerSecond: 5}).Done, 3)

	job, err := r.CancelJob(t.Context(), slow, "ada")
	r.must(err)
	equal(t, "the slow job", fmt.Sprint(job.State(), " ", job.Done), "cancelled 1")
	r.await(counts{Errored: 2, Shelved: 3})

	r.alter(`UPDATE sluice.job SET finished_at = now() - interval '8 days' WHERE id = ` + slow)
	_, err = r.Maintenance.Maintain(t.Context())
	r.must(err)
	jobs, _, err := r.Jobs(t.Context(), false, 0, "")
	r.must(err)
	equal(t, "the jobs that are kept", fmt.Sprint(len(jobs), " ", jobs[0].Action), "1 shelve")
}

func TestAJobLeavesWhatFailedAfterItsDryRun(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(errors.New("no")))
	r.send("", "a", "b")
	r.await(counts{Errored: 2})
	action := operate.BulkAction{Action: record.Purge, Filter: errored()}
	preview, err := r.q.DryRun(t.Context(), action)
	r.must(err)
	late := r.send("", "c")
	r.await(counts{Errored: 3})
	action.Preview = preview
	job := r.act(action)
	equalAll(t, "counted, done and skipped", []int64{preview.Count, job.Done, job.Skipped}, 2, 2, 0)
	equal(t, "the late one", r.message(late[0]).State, record.Errored)
}
