package inspect

import (
	"context"
	"strconv"

	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/jobs"
)

// Job returns a job with its progress.
func (in *Inspector) Job(ctx context.Context, id string) (record.Job, error) {
	job, err := jobs.Get(ctx, in.db, cursor.ParseID(id))
	return in.policy.job(job), errs.Lookup(err, "job", id)
}

// Jobs returns a page of jobs, newest first, and the cursor of the next page, if there is one. A limit of 0 is 50.
func (in *Inspector) Jobs(ctx context.Context, onlyRunning bool, limit int, token string) (found []record.Job, next string, err error) {
	limit, err = in.pageSize(limit)
	if err != nil {
		return nil, "", err
	}
	below, err := cursor.Parse(token)
	if err != nil {
		return nil, "", err
	}
	found, err = jobs.List(ctx, in.db, below, limit+1, onlyRunning)
	if len(found) > limit {
		next = strconv.FormatInt(found[limit-1].ID, 10)
		found = found[:limit]
	}
	for i := range found {
		found[i] = in.policy.job(found[i])
	}
	return found, next, errs.Database(err)
}
