package engine

import (
	"context"
	"strconv"

	"github.com/sluice-engine/sluice/repository"
)

// Job returns a job with its progress.
func (e *Engine) Job(ctx context.Context, id string) (repository.Job, error) {
	job, err := e.db.Job(ctx, parseID(id))
	veilJob(ctx, &job)
	return job, missing(err, "job", id)
}

// Jobs returns a page of jobs, newest first, and the cursor of the next page, if there is one. A limit of 0 is 50.
func (e *Engine) Jobs(ctx context.Context, onlyRunning bool, limit int, cursor string) (jobs []repository.Job, next string, err error) {
	if limit, err = e.pageSize(limit); err != nil {
		return nil, "", err
	}
	below, err := parseCursor(cursor)
	if err != nil {
		return nil, "", err
	}
	if jobs, err = e.db.Jobs(ctx, below, limit+1, onlyRunning); len(jobs) > limit {
		jobs, next = jobs[:limit], strconv.FormatInt(jobs[limit-1].ID, 10)
	}
	for i := range jobs {
		veilJob(ctx, &jobs[i])
	}
	return jobs, next, unavailable(err)
}

// CancelJob ends a job where it stands. What it has done stays done, and a job that has ended stays as it is.
func (e *Engine) CancelJob(ctx context.Context, id, by string) (repository.Job, error) {
	if err := e.db.CancelJob(ctx, parseID(id), by); err != nil {
		return repository.Job{}, unavailable(err)
	}
	return e.Job(ctx, id)
}

// veilJob takes out of a job what may quote a message, under [WithoutContent] or [WithoutRestricted].
func veilJob(ctx context.Context, j *repository.Job) {
	if len(j.Filter.Contains) > 0 && !j.Filter.SkipsRestricted && !seesRestricted(ctx) {
		j.Filter.Contains = []byte("(shown to administrators)")
	}
	if !veiled(ctx) {
		return
	}
	const withheld = "(shown to operators)"
	for _, text := range []*string{&j.Filter.Reason, &j.Filter.Cause} {
		if *text != "" {
			*text = withheld
		}
	}
	if j.Note, j.Entry = "", ""; j.Filter.Contains != nil {
		j.Filter.Contains = []byte(withheld)
	}
	if j.Tried != nil {
		j.Tried.Reason = ""
	}
}
