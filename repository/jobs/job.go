package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
	"github.com/sluice-engine/sluice/repository/search"
)

const (
	jobColumns = `j.id, j.queue_id, q.channel, q.name, j.request, j.created_at, j.finished_at, j.cancelled_by, j.obstacle,
		j.done, j.skipped, j.cursor, j.last_id, now(), j.queued, j.processed, j.filtered, j.errored, j.shelved, j.purged`
	withQueueSQL = ` j, LATERAL (SELECT channel, name FROM sluice.queue WHERE id = j.queue_id OFFSET 0) q `
	jobSQL       = `SELECT ` + jobColumns + ` FROM sluice.job` + withQueueSQL
)

func scanJob(row pgx.Row) (j record.Job, err error) {
	var request []byte
	var finished *time.Time
	err = row.Scan(&j.ID, &j.QueueID, &j.Channel, &j.Queue, &request, &j.CreatedAt, &finished, &j.CancelledBy, &j.Obstacle,
		&j.Done, &j.Skipped, &j.Cursor, &j.LastID, &j.ClaimedAt,
		&j.Results.Queued, &j.Results.Processed, &j.Results.Filtered, &j.Results.Errored, &j.Results.Shelved, &j.Results.Purged)
	if err != nil {
		return j, repository.MapNoRows(err)
	}
	j.FinishedAt = pg.TimeOrZero(finished)
	err = json.Unmarshal(request, &j.JobRequest)
	return j, err
}

// ErrTokenUsed says that a job's token was already used for a different request.
var ErrTokenUsed = errors.New("the token belongs to another request")

// Create stores a request as a new job. If the queue has seen the token before, it returns the job that was made then, so
// a request that is sent twice runs once.
func Create(ctx context.Context, db *repository.DB, queue record.QueueID, r record.JobRequest, token string) (record.Job, error) {
	r.Filter = r.Filter.Normalized()
	request, err := json.Marshal(r)
	if err != nil {
		return record.Job{}, err
	}
	var id int64
	err = db.Console.QueryRow(ctx, `
		INSERT INTO sluice.job (queue_id, token, request) VALUES ($1, nullif($2, ''), $3)
		ON CONFLICT (queue_id, token) DO UPDATE SET token = excluded.token RETURNING id`,
		int32(queue), record.IndexText(token), string(request)).Scan(&id)
	if err != nil {
		return record.Job{}, err
	}
	job, err := Get(ctx, db, id)
	if err == nil && !bytes.Equal(job.Fingerprint(), r.Fingerprint()) {
		return job, ErrTokenUsed
	}
	return job, err
}

// Get returns one job, or [repository.ErrNotFound].
func Get(ctx context.Context, db *repository.DB, id int64) (record.Job, error) {
	job, err := scanJob(db.Console.QueryRow(ctx, jobSQL+`WHERE j.id = $1`, id))
	if err == nil && job.Results.Waiting() > 0 {
		job.Results, err = readResults(ctx, db.Console, id)
	}
	if err != nil || job.Limit != 1 || job.Done == 0 {
		return job, err
	}
	tried, err := search.Summaries(ctx, db, []record.QueueID{job.QueueID}, []int64{job.LastID})
	if len(tried) == 1 {
		job.Tried = &tried[0]
	}
	return job, err
}

// List returns the newest jobs whose ids are less than below. A below of 0 is no limit.
func List(ctx context.Context, db *repository.DB, below int64, limit int, onlyRunning bool) ([]record.Job, error) {
	if below == 0 {
		below = math.MaxInt64
	}
	running := ""
	if onlyRunning {
		running = `AND j.finished_at IS NULL`
	}
	rows, _ := db.Console.Query(ctx, jobSQL+`WHERE j.id < $1 `+running+` ORDER BY j.id DESC LIMIT $2`, below, limit)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (record.Job, error) { return scanJob(row) })
}

// Cancel ends a job if it still runs, and reports whether it did. No step of it commits afterwards.
func Cancel(ctx context.Context, db *repository.DB, id int64, by string) (cancelled bool, err error) {
	err = db.Console.QueryRow(ctx, `
		WITH ended AS (
			UPDATE sluice.job SET finished_at = now(), cancelled_by = $2, obstacle = '' WHERE id = $1 AND finished_at IS NULL RETURNING id)
		SELECT EXISTS (SELECT FROM ended)`, id, record.ValidText(by)).Scan(&cancelled)
	return cancelled, err
}

// DatabaseTime returns the database's time, which is the clock for the times of outcomes.
func DatabaseTime(ctx context.Context, db *repository.DB) (now time.Time, err error) {
	err = db.Console.QueryRow(ctx, `SELECT now()`).Scan(&now)
	return now, err
}
