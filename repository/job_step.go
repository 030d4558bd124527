package repository

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// jobStep is the most messages in one step, and copyBytes the size at which a copy's or a move's step takes no more.
	jobStep   = 500
	copyBytes = 8 << 20
	// pacedSteps is how many steps a paced job takes in a second, where its pace allows.
	pacedSteps = 5
	// jobClaim is how long other nodes leave a job to the one that is at it. It only spares them work: the cursor fences each step.
	jobClaim = 2 * time.Second
)

// ClaimJob returns the job that has been due the longest, so jobs take steps
// in turn. If none is due it returns how long to wait, which is at most idle.
func (db *DB) ClaimJob(ctx context.Context, idle time.Duration) (job *Job, wait time.Duration, err error) {
	var batch pgx.Batch
	batch.Queue(`
		WITH claimed AS (
			UPDATE sluice.job SET due_at = now() + $1 WHERE id = (
				SELECT id FROM sluice.job WHERE finished_at IS NULL AND due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
			RETURNING *)
		SELECT `+jobColumns+` FROM claimed`+jobQueue, jobClaim,
	).QueryRow(func(row pgx.Row) error {
		claimed, err := scanJob(row)
		if err == nil {
			job = &claimed
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
		return nil
	})
	batch.Queue(`SELECT least($1, (SELECT due_at - now() FROM sluice.job WHERE finished_at IS NULL ORDER BY due_at LIMIT 1))`, idle).
		QueryRow(func(row pgx.Row) error { return row.Scan(&wait) })
	if err := db.send(ctx, &batch); err != nil {
		return nil, idle, err
	}
	return job, wait, nil
}

// PostponeJob says what keeps a job from its next step, and when to try that again.
func (db *DB) PostponeJob(ctx context.Context, job *Job, obstacle string, wait time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.job SET obstacle = $3, due_at = now() + $4 WHERE id = $1 AND cursor = $2 AND finished_at IS NULL`,
		job.ID, job.cursor, text(obstacle), wait)
	return db.send(ctx, &batch)
}

// A Step is the next messages of a job.
type Step struct {
	job *Job
	ids []int64
	// cursor is the job's after the step, or 0 at the end.
	cursor int64
	// turns has, for a move, each message's turn when it was read.
	turns map[int64]int32
}

// NextStep picks a claimed job's next messages.
func (db *DB) NextStep(ctx context.Context, j *Job) (Step, error) {
	size := jobStep
	if j.PerSecond > 0 {
		size = min(size, int(math.Ceil(j.PerSecond/pacedSteps)))
	}
	if j.Limit > 0 {
		size = int(min(int64(size), j.Limit-j.Done))
	}
	if j.IDs != nil {
		start, _ := slices.BinarySearch(j.IDs, j.cursor+1)
		if ids := j.IDs[start:]; len(ids) > size {
			return Step{job: j, ids: ids[:size], cursor: ids[size-1]}, nil
		}
		return Step{job: j, ids: j.IDs[start:]}, nil
	}
	var newest int64
	if err := db.work.QueryRow(ctx, `SELECT newest_id FROM sluice.job WHERE id = $1`, j.ID).Scan(&newest); err != nil {
		return Step{job: j}, err
	}
	read := scan
	if j.Action == Move && j.Filter.State == "" {
		read = scanOpen
	}
	f, err := read(ctx, db.work, j.QueueID, Scan{Filter: j.Filter, OldestFirst: true, Cursor: j.cursor, Limit: size})
	step := Step{job: j, cursor: f.Cursor}
	// What was stored after the job was made is left alone, or the job might never end.
	if step.cursor >= newest {
		step.cursor = 0
	}
	for _, m := range f.Messages {
		if m.ID > newest {
			break
		}
		if m.State.Waits() || !m.TriedAt.After(j.cutoff()) {
			step.ids = append(step.ids, m.ID)
		}
	}
	return step, err
}

// cutoff is the time by which a message must have been settled.
func (j Job) cutoff() time.Time {
	if !j.AsOf.IsZero() && j.AsOf.Before(j.CreatedAt) {
		return j.AsOf
	}
	return j.CreatedAt
}

// Before returns the part of the step that comes before one of its messages, which is not its first.
func (s Step) Before(id int64) Step {
	n := slices.Index(s.ids, id)
	return Step{s.job, s.ids[:n], s.ids[n-1], s.turns}
}

// queueProgress adds the statement that records the step. It fails with
// [ErrStale] if another node has taken the step, or the job was cancelled.
func (s Step) queueProgress(batch *pgx.Batch, done int) {
	j, due, last := s.job, s.job.claimedAt, s.job.last
	if done > 0 {
		last = s.ids[len(s.ids)-1]
	}
	if j.PerSecond > 0 {
		due = due.Add(time.Duration(float64(done) / j.PerSecond * float64(time.Second)))
	}
	ended := s.cursor == 0 || j.Limit > 0 && j.Done+int64(done) >= j.Limit
	if j.Ending = nil; ended {
		j.Ending = &Ending{j.Done + int64(done), j.Skipped + int64(len(s.ids)-done)}
	}
	batch.Queue(`
		WITH moved AS (
			UPDATE sluice.job SET cursor = $3, done = done + $4, skipped = skipped + $5, last_id = $6, obstacle = '',
				due_at = greatest($7, now()), finished_at = CASE WHEN $8 THEN now() END
			WHERE id = $1 AND cursor = $2 AND finished_at IS NULL RETURNING id)
		SELECT `+refuseStale+` WHERE NOT EXISTS (SELECT FROM moved)`,
		j.ID, j.cursor, s.cursor, done, len(s.ids)-done, last, due, ended)
}

// A Scrub takes out of a history and a reason whatever could repeat the message's body.
type Scrub func(history, reason string) (string, string)

// TakeStep does the step of a requeue, shelve or purge, in one commit with the
// job's progress. revision is the queue's, or 0 if its owner has nothing to hear.
func (db *DB) TakeStep(ctx context.Context, s Step, scrub Scrub) (revision int64, err error) {
	err = pgx.BeginFunc(ctx, db.work, func(tx pgx.Tx) (err error) {
		if s.job.Waiting {
			if err := giveUpWaiting(ctx, tx, *s.job, s.ids); err != nil {
				return err
			}
		}
		var done int
		done, revision, err = act(ctx, tx, *s.job, s.ids)
		if err == nil && s.job.Erases {
			err = eraseSettled(ctx, tx, s.job.QueueID, Shelved, s.ids, scrub)
		}
		if err != nil {
			return err
		}
		var batch pgx.Batch
		s.queueProgress(&batch, done)
		return tx.SendBatch(ctx, &batch).Close()
	})
	if err != nil {
		return 0, refusal(err)
	}
	return revision, nil
}

// An Original is a message, as it was received, that is to be copied or moved.
type Original struct {
	ID        int64
	TraceID   [16]byte
	Key, Meta string
	Body      []byte
	// Ahead says that the devices ahead of a queue are part of its way.
	Ahead bool
	// Restricted says that only administrators may read it.
	Restricted bool
}

// Originals reads those of a step's messages that can be copied. Where they are large, it shortens the step.
func (db *DB) Originals(ctx context.Context, s Step) (Step, []Original, error) {
	rows, _ := db.work.Query(ctx, `
		SELECT m.id, m.trace_id, m.key, CASE WHEN earlier < $5 THEN m.meta ELSE '' END, CASE WHEN earlier < $5 THEN `+bodySQL+` END,
		       m.ahead, m.restricted FROM (
			SELECT m.*, sum(m.weight) OVER (ROWS UNBOUNDED PRECEDING) - m.weight AS earlier
			FROM unnest($2::bigint[]) AS u (id), LATERAL (
				SELECT id, queue_id, trace_id, key, meta, body, ahead, restricted, size, size + octet_length(meta) AS weight FROM sluice.message
				WHERE queue_id = $1 AND id = u.id AND body IS NOT NULL AND (
					SELECT settled_at <= $4 FROM sluice.outcome WHERE state = ANY ($3::text[]::sluice.state[]) AND queue_id = $1 AND id = u.id)
				OFFSET 0) m) m`,
		int32(s.job.QueueID), s.ids, s.job.states(), s.job.cutoff(), copyBytes)
	originals, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Original])
	if n := slices.IndexFunc(originals, func(o Original) bool { return o.Body == nil }); n >= 0 {
		return s.Before(originals[n].ID), originals[:n], err
	}
	return s, originals, err
}

// StoreCopies is [DB.Store] in one commit with the job's progress, so each copy is
// made exactly once. For a move, that commit also settles the originals.
func (db *DB) StoreCopies(ctx context.Context, s Step, in *Intake) error {
	var batch pgx.Batch
	if len(in.Arrivals) > 0 {
		queueLocks(&batch, []*Intake{in})
		if s.job.Action == Move {
			s.queueMoveOut(&batch, in.Arrivals)
		}
		db.queueStore(&batch, in, 0, false)
	}
	// The parts of one copy stand together.
	s.queueProgress(&batch, len(slices.Compact(column(in.Arrivals, func(a *Arrival) int64 { return a.Parent }))))
	return refusal(db.send(ctx, &batch))
}
