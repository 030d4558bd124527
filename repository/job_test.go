package repository_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestAStepCommitsOnceAndNotAfterACancel(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), open(t, pgtest.URL(t))
	lease, _ := claim(t, db, "a")
	s := store(t, db, lease.Queue, 2)
	_, err := db.Settle(ctx, lease, s)
	must(t, err)
	next := func(r repository.Request) (*repository.Job, repository.Step) {
		r.IDs = []int64{s[0].Ref.ID, s[1].Ref.ID}
		_, err := db.AddJob(ctx, lease.Queue, r, "")
		must(t, err)
		job, _, err := db.ClaimJob(ctx, time.Second)
		must(t, err)
		step, err := db.NextStep(ctx, job)
		must(t, err)
		return job, step
	}

	_, step := next(repository.Request{Action: repository.Copy, PerSecond: 0.001})
	copies := &repository.Intake{Queue: lease.Queue, Arrivals: []*repository.Arrival{{Body: []byte("x"), Progress: repository.Progress{State: repository.Queued}}}}
	must(t, db.StoreCopies(ctx, step, copies))
	if err := db.StoreCopies(ctx, step, copies); !errors.Is(err, repository.ErrStale) {
		t.Errorf("the same step again gives %v", err)
	}
	job, step := next(repository.Request{Action: repository.Purge})
	must(t, db.CancelJob(ctx, job.ID, "ada"))
	if _, err := db.TakeStep(ctx, step, record.WithoutQuotes); !errors.Is(err, repository.ErrStale) {
		t.Errorf("a step after the cancel gives %v", err)
	}
	if counts, err := db.Counts(ctx, lease.Queue); err != nil || counts.Queued != 1 || counts.Processed != 2 {
		t.Errorf("the counts are %+v, %v; want one copy and both originals", counts, err)
	}
}
