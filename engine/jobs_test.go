package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/repository"
)

// otherChannel has the queue other/q, with the given settings, ahead of the device two.
func otherChannel(settings string) string {
	return "name: other\ndevices:\n- {name: q, type: queue, " + settings + "}\n" + two
}

func (r *rig) order(o engine.Order) string {
	r.t.Helper()
	job, err := r.q.Act(r.t.Context(), o)
	r.must(err)
	return fmt.Sprint(job.ID)
}

func (r *rig) awaitJob(id string, reached func(repository.Job) bool) (job repository.Job) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() (err error) {
		if job, err = r.Job(r.t.Context(), id); err == nil && !reached(job) {
			err = fmt.Errorf("the job is not there yet: %+v", job)
		}
		return err
	})
	return job
}

func (r *rig) alter(sql string) {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.Setup.URL)
	r.must(err)
	_, err = conn.Exec(r.t.Context(), sql)
	r.must(errors.Join(err, conn.Close(r.t.Context())))
}

func TestCopiesComeOnceAndInOrderOverAQuotaARestartAndTwoNodes(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel(""), otherChannel("quota: {messages: 70}, fields: {n: .}, order_by: '$key + \"!\"'"))
	const n = 300
	ids := r.send("k", numbers(n)...)
	r.await(counts{Processed: n})
	r.must(r.MustQueue(t, "other", "q").Pause(t.Context(), "ada", ""))
	id := r.order(engine.Order{Action: repository.Copy, To: "other/q", Filter: &repository.Filter{State: repository.Processed}, By: "ada"})
	job := r.awaitJob(id, func(j repository.Job) bool { return strings.Contains(j.Obstacle, "no room") })
	equal(t, "the copies that fit", job.Done, 70)
	equal(t, "the count beforehand", job.Expected.Count, n)

	r.restart()
	enginetest.Start(t, r.Setup)
	other := r.MustQueue(t, "other", "q")
	r.must(other.Resume(t.Context()))
	r.awaitJob(id, func(j repository.Job) bool { return j.State() == "done" && j.Done == n })
	enginetest.AwaitCounts(t, other, counts{Processed: n})
	r.await(counts{Processed: n})
	r.wantSeen("two", numbers(n)...)

	page, err := other.Messages(t.Context(), engine.Listing{Filter: repository.Filter{Fields: map[string]string{"n": numbers(n)[99]}}})
	r.must(err)
	made := page.Messages[0]
	equal(t, "the parent and the key", fmt.Sprint(made.Parent, " ", made.Key), ids[99]+" k!")
	equal(t, "the trace", made.TraceID, r.message(ids[99]).TraceID)
	equalAll(t, "the trail", trail(r.message(fmt.Sprint(made.ID))), ":copy", "two:pass")
}

func TestACopyTakesLargeAndEmptyBodiesAndSkipsWhatIsUnfit(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("delete_body_on: [filtered]", one), otherChannel("history: none"))
	r.answer("one", devices.Filter("no"), "erased")
	bodies := []string{strings.Repeat("a", 9<<20), "", "erased", "\x00\xff"}
	ids := r.send("", bodies...)
	r.await(counts{Processed: 3, Filtered: 1})
	job := r.act(engine.Order{Action: repository.Copy, To: "other/q", IDs: append(ids, "999999")})
	equalAll(t, "counted, done and skipped", []int64{job.Expected.Count, job.Done, job.Skipped}, 3, 3, 2)
	r.awaitCalls("two", 3)
	equal(t, "the bodies are the same", slices.Equal(r.seen("two"), slices.Delete(bodies, 2, 3)), true)
}

func TestASlowJobHoldsUpNoOtherAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(errors.New("no")))
	ids := r.send("", numbers(6)...)
	r.await(counts{Errored: 6})
	slow := r.order(engine.Order{Action: repository.Purge, Filter: errored(), PerSecond: 0.001})
	r.awaitJob(slow, func(j repository.Job) bool { return j.Done == 1 })
	r.restart()
	equal(t, "a paced job that came later", r.act(engine.Order{Action: repository.Shelve, IDs: ids[3:], PerSecond: 5}).Done, 3)

	job, err := r.CancelJob(t.Context(), slow, "ada")
	r.must(err)
	equal(t, "the slow job", fmt.Sprint(job.State(), " ", job.Done), "cancelled 1")
	r.await(counts{Errored: 2, Shelved: 3})

	r.alter(`UPDATE sluice.job SET finished_at = now() - interval '8 days' WHERE id = ` + slow)
	_, err = r.Maintain(t.Context())
	r.must(err)
	jobs, _, err := r.Jobs(t.Context(), false, 0, "")
	r.must(err)
	equal(t, "the jobs that are kept", fmt.Sprint(len(jobs), " ", jobs[0].Action), "1 shelve")
}

func TestAJobLeavesWhatFailedAfterItsDryRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(errors.New("no")))
	r.send("", "a", "b")
	r.await(counts{Errored: 2})
	order := engine.Order{Action: repository.Purge, Filter: errored()}
	preview, err := r.q.DryRun(t.Context(), order)
	r.must(err)
	late := r.send("", "c")
	r.await(counts{Errored: 3})
	order.Preview = preview
	job := r.act(order)
	equalAll(t, "counted, done and skipped", []int64{preview.Count, job.Done, job.Skipped}, 2, 2, 0)
	equal(t, "the late one", r.message(late[0]).State, repository.Errored)
}

func TestGroupsAreBoundedAndEachIsAFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		return devices.Fail(fmt.Errorf("erp answered %s for order %s", m.Body(), m.ID))
	})
	r.send("", "409", "422", "409", "422", "422")
	r.await(counts{Errored: 5})
	all, err := r.q.ErrorGroups(t.Context(), "")
	r.must(err)
	equal(t, "the groups", len(all.Groups), 2)
	largest := all.Groups[0]
	equal(t, "the largest", fmt.Sprint(largest.Count, " ", largest.Cause), "3 erp answered 422 for order #")
	equal(t, "its times are in order", largest.First.Before(largest.Last), true)
	equal(t, "purged", r.act(engine.Order{Action: repository.Purge, Filter: new(largest.Filter()), PerSecond: 10}).Done, 3)

	r.alter(`INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history)
		SELECT n, 1, 'errored', 1, 1, 0, 0, 'd' || n % 200, 'no ' || n, '' FROM generate_series(1001, 21000) n`)
	newest, err := r.q.ErrorGroups(t.Context(), "")
	r.must(err)
	equalAll(t, "examined, listed and unlisted", []int64{newest.Examined, int64(len(newest.Groups)), newest.Unlisted}, 20_000, 100, 10_000)
	older, err := r.q.ErrorGroups(t.Context(), newest.NextCursor)
	r.must(err)
	equal(t, "the older ones", fmt.Sprint(older.Examined, " ", older.Groups[0].Cause, older.NextCursor), "2 erp answered 409 for order #")
}
