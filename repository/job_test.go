package repository_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/jobs"
	"github.com/sluice-engine/sluice/repository/messages"
)

func TestAStepCommitsOnceAndNotAfterACancel(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	s := store(t, db, lease.Queue, 2)
	_, err := new(messages.Settler).Settle(ctx, db, lease, s)
	must(t, err)
	next := func(r record.JobRequest) (*record.Job, jobs.Step) {
		r.IDs = []int64{s[0].Ref.ID, s[1].Ref.ID}
		_, err := jobs.Create(ctx, db, lease.Queue, r, "")
		must(t, err)
		job, _, err := jobs.Claim(ctx, db, time.Second)
		must(t, err)
		step, err := jobs.NextStep(ctx, db, job)
		must(t, err)
		return job, step
	}

	_, step := next(record.JobRequest{Action: record.Copy, PerSecond: 0.001})
	copies := &messages.Insert{Queue: lease.Queue,
		Messages: []*record.Message{{Body: []byte("x"), Progress: record.Progress{State: record.Queued}}}}
	must(t, jobs.StoreCopies(ctx, db, step, copies))
	if err := jobs.StoreCopies(ctx, db, step, copies); !errors.Is(err, repository.ErrStale) {
		t.Errorf("the same step again gives %v", err)
	}
	job, step := next(record.JobRequest{Action: record.Purge})
	_, err = jobs.Cancel(ctx, db, job.ID, "ada")
	must(t, err)
	if _, err := jobs.RunStep(ctx, db, step); !errors.Is(err, repository.ErrStale) {
		t.Errorf("a step after the cancel gives %v", err)
	}
	if counts, err := messages.ReadCounts(ctx, db, lease.Queue); err != nil || counts.Queued != 1 || counts.Processed != 2 {
		t.Errorf("the counts are %+v, %v; want one copy and both originals", counts, err)
	}
}
