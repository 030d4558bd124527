package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func (r *rig) results(job record.Job) record.JobResults {
	r.t.Helper()
	job, err := r.Job(r.t.Context(), fmt.Sprint(job.ID))
	r.must(err)
	return job.Results
}

func TestAJobKeepsTheResultsOfItsMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Fail(devices.Permanent(errors.New("rejected"))))
	ids := r.send("", "pass", "filter", "fail", "delay")
	r.await(counts{Errored: 4})
	r.script("one", endAsNamed)
	job := r.act(operate.BulkAction{Action: record.Requeue, IDs: ids})
	r.await(counts{Processed: 1, Filtered: 1, Errored: 1, Delayed: 1, Bytes: 5})
	want := record.JobResults{Queued: 4, Processed: 1, Filtered: 1, Errored: 1}
	equal(t, "the results", r.results(job), want)

	enginetest.Eventually(t, func() error {
		all, _, err := r.Jobs(t.Context(), false, 0, "")
		r.must(err)
		return unless(all[0].Results == want, "the list has the results %+v", all[0].Results)
	})
	r.act(operate.BulkAction{Action: record.Purge, IDs: ids[:3]})
	equal(t, "the results after a purge", r.results(job), want)
}

func TestAJobsRateAppliesToDeliveriesAfterAnOutage(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"concurrency: 4", "mode: batch"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			const n, rate = 20, 40
			r := newRig(t, channel("empty_sleep: 1h, "+settings, one))
			r.answer("one", devices.Fail(devices.Permanent(errors.New("rejected"))))
			ids := r.send("k", numbers(n)...)
			r.await(counts{Errored: n})
			r.answer("one", devices.Cancel(errors.New("down")))
			job := r.act(operate.BulkAction{Action: record.Requeue, IDs: ids, PerSecond: rate})
			equal(t, "the messages that wait", r.results(job).Waiting(), n)
			r.must(r.q.Pause(t.Context(), "", ""))
			r.restart()

			before := len(r.seen("one"))
			r.script("one", nil)
			began := time.Now()
			r.must(r.q.Resume(t.Context()))
			r.await(counts{Processed: n})
			// A slow machine only makes this longer.
			if took, least := time.Since(began), (n-2)*time.Second/rate; took < least {
				t.Errorf("the deliveries took %v, want at least %v", took, least)
			}
			equalAll(t, "the deliveries", r.seen("one")[before:], numbers(n)...)
		})
	}
}
