package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A step that queues messages lists them in the table job_waiting. [CountResults] later moves those that wait no longer
// from that list to the job's counts. So settling a message writes nothing for its job, and a result that has been
// counted stays, whatever happens to the message afterwards.

const (
	// stepsPerCount is how many rows of job_waiting one statement examines.
	stepsPerCount = 20
	// recountAfter is the least time between two reads of the same waiting messages.
	recountAfter = time.Second
)

// These are subqueries for [Step.addQueued].
const (
	// requeuedSQL gives those of the messages $5 that this transaction has requeued.
	requeuedSQL = `SELECT p.id FROM unnest($5::bigint[]) AS u (id), LATERAL (
		SELECT id FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = u.id AND since = now() OFFSET 0) p`
	// insertedSQL gives the $5 messages that this transaction has inserted. No other can insert into the queue meanwhile.
	insertedSQL = `SELECT id FROM sluice.message WHERE queue_id = $1 ORDER BY id DESC LIMIT $5`
)

// Pace returns the pace of the messages that the step queues.
func (s Step) Pace() record.Pace { return s.job.Pace() }

// addQueued adds the statement that lists the messages which the step has put in a queue, and gives them the job's pace.
// The subquery idsSQL selects them, and its $5 is arg.
func (s Step) addQueued(batch *pgx.Batch, queue record.QueueID, idsSQL string, arg any) {
	pace := s.Pace()
	batch.Queue(`
		WITH queued AS MATERIALIZED (`+idsSQL+`),
		paced AS (
			UPDATE sluice.pending SET pace_job = $3, pace_gap = $4 WHERE $3::bigint <> 0 AND ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = q.id) FROM queued q))),
		listed AS (
			INSERT INTO sluice.job_waiting (job_id, first_id, queue_id, ids)
			SELECT $2, min(id), $1, array_agg(id) FROM queued HAVING count(*) > 0)
		UPDATE sluice.job SET queued = queued + (SELECT count(*) FROM queued) WHERE id = $2`,
		int32(queue), s.job.ID, pace.Job, int64(pace.Gap), arg)
}

// stepResultsSQL is a lateral subquery about the row w of job_waiting. It gives the ids that still wait, and counts the
// others by state.
var stepResultsSQL = `(
	SELECT array_agg(id) FILTER (WHERE state IN ('queued', 'delayed')) AS waiting,
	       count(*) FILTER (WHERE state = 'processed') AS processed, count(*) FILTER (WHERE state = 'filtered') AS filtered,
	       count(*) FILTER (WHERE state = 'errored') AS errored, count(*) FILTER (WHERE state = 'shelved') AS shelved,
	       count(*) FILTER (WHERE state IS NULL) AS purged
	FROM (SELECT u.id, ` + fragment.StateSQL(`w.queue_id`, `u.id`) + ` AS state FROM unnest(w.ids) AS u (id) OFFSET 0) r)`

// CountResults adds the results of some queued messages to the counts of their jobs. It reports whether more
// results may be ready.
func CountResults(ctx context.Context, db *repository.DB) (more bool, err error) {
	var batch pgx.Batch
	// One node counts at a time, so the updates of several jobs cannot deadlock.
	batch.Queue(`
		WITH examined AS MATERIALIZED (
			SELECT w.place, w.job_id, r.* FROM (
				SELECT ctid AS place, * FROM sluice.job_waiting WHERE due_at <= now() AND (SELECT pg_try_advisory_xact_lock($3, 1))
				ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED) w, LATERAL `+stepResultsSQL+` r),
		ended AS (
			DELETE FROM sluice.job_waiting WHERE ctid = ANY (ARRAY(SELECT place FROM examined WHERE waiting IS NULL))),
		kept AS (
			UPDATE sluice.job_waiting w SET ids = e.waiting, due_at = now() + $2 FROM examined e
			WHERE w.ctid = e.place AND e.waiting IS NOT NULL),
		counted AS (
			UPDATE sluice.job j SET processed = j.processed + e.processed, filtered = j.filtered + e.filtered,
				errored = j.errored + e.errored, shelved = j.shelved + e.shelved, purged = j.purged + e.purged
			FROM (
				SELECT job_id, sum(processed) AS processed, sum(filtered) AS filtered, sum(errored) AS errored,
				       sum(shelved) AS shelved, sum(purged) AS purged
				FROM examined WHERE processed + filtered + errored + shelved + purged > 0 GROUP BY job_id) e
			WHERE j.id = e.job_id)
		SELECT count(*) = $1 AND bool_or(waiting IS NULL) FROM examined`,
		stepsPerCount, recountAfter, fragment.LockSweep,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&more) })
	err = db.Send(ctx, &batch)
	return more, err
}

// readResults returns a job's counts, together with the results that [CountResults] is about to add.
func readResults(ctx context.Context, from pg.Querier, job int64) (record.JobResults, error) {
	rows, _ := from.Query(ctx, `
		SELECT j.queued, j.processed + coalesce(n.processed, 0), j.filtered + coalesce(n.filtered, 0), j.errored + coalesce(n.errored, 0),
		       j.shelved + coalesce(n.shelved, 0), j.purged + coalesce(n.purged, 0)
		FROM sluice.job j, (
			SELECT sum(processed)::bigint AS processed, sum(filtered)::bigint AS filtered, sum(errored)::bigint AS errored,
			       sum(shelved)::bigint AS shelved, sum(purged)::bigint AS purged
			FROM (SELECT * FROM sluice.job_waiting WHERE job_id = $1 ORDER BY first_id LIMIT $2) w, LATERAL `+stepResultsSQL+` r) n
		WHERE j.id = $1`, job, stepsPerCount)
	results, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[record.JobResults])
	return results, repository.MapNoRows(err)
}
