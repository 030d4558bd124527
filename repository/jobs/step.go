package jobs

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/access"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

const (
	// stepMessages is the most messages in one step.
	stepMessages = 500
	// stepBytes is the size after which a step of a copy or a move takes no more messages.
	stepBytes = 8 << 20
	// pacedStepsPerSecond is how many steps a job with a rate limit takes in a second, if the rate is high enough.
	pacedStepsPerSecond = 5
	// claimDuration is how long other nodes leave a claimed job alone. It only saves them work: the cursor is what
	// stops a step from being done twice.
	claimDuration = 2 * time.Second
)

// Claim reserves and returns the job that has been due the longest, so that jobs alternate. If none is due, it returns
// nil and how long to wait, which is at most idle.
func Claim(ctx context.Context, db *repository.DB, idle time.Duration) (job *record.Job, wait time.Duration, err error) {
	var batch pgx.Batch
	batch.Queue(`
		WITH claimed AS (
			UPDATE sluice.job SET due_at = now() + $1 WHERE id = (
				SELECT id FROM sluice.job WHERE finished_at IS NULL AND due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
			RETURNING *)
		SELECT `+jobColumns+` FROM claimed`+withQueueSQL, claimDuration,
	).QueryRow(func(row pgx.Row) error {
		claimed, err := scanJob(row)
		if err == nil {
			job = &claimed
		} else if !errors.Is(err, repository.ErrNotFound) {
			return err
		}
		return nil
	})
	batch.Queue(`SELECT least($1, (SELECT due_at - now() FROM sluice.job WHERE finished_at IS NULL ORDER BY due_at LIMIT 1))`, idle).
		QueryRow(func(row pgx.Row) error { return row.Scan(&wait) })
	if err := db.Send(ctx, &batch); err != nil {
		return nil, idle, err
	}
	return job, wait, nil
}

// Postpone records what prevents a job's next step, and makes the job due again after wait.
func Postpone(ctx context.Context, db *repository.DB, job *record.Job, obstacle string, wait time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.job SET obstacle = $3, due_at = now() + $4 WHERE id = $1 AND cursor = $2 AND finished_at IS NULL`,
		job.ID, job.Cursor, record.ValidText(obstacle), wait)
	return db.Send(ctx, &batch)
}

// A Step is the next messages of a job.
type Step struct {
	job *record.Job
	ids []int64
	// positions has the position of each of the ids, if the job queues its messages. Its cursor is then a position too.
	positions []int64
	// cursor is the job's cursor after the step, or 0 if this is the last step.
	cursor int64
	// versions has, for a move, the version of each message when it was read.
	versions map[int64]int32
}

// NextStep picks a claimed job's next messages.
func NextStep(ctx context.Context, db *repository.DB, j *record.Job) (Step, error) {
	size := stepMessages
	if j.PerSecond > 0 {
		size = min(size, int(math.Ceil(j.PerSecond/pacedStepsPerSecond)))
	}
	if j.Limit > 0 {
		size = int(min(int64(size), j.Limit-j.Done))
	}
	var newest int64
	if err := db.Work.QueryRow(ctx, `SELECT newest_id FROM sluice.job WHERE id = $1`, j.ID).Scan(&newest); err != nil {
		return Step{job: j}, err
	}
	step, err := nextByID(ctx, db, j, newest, size)
	if err != nil || (j.Action != record.Requeue && !j.Action.HasTarget()) {
		return step, err
	}
	return step.withFixesInPlace(ctx, db, newest, size)
}

// nextByID picks up to size messages whose ids are above the job's cursor.
func nextByID(ctx context.Context, db *repository.DB, j *record.Job, newest int64, size int) (Step, error) {
	if j.IDs != nil {
		start, _ := slices.BinarySearch(j.IDs, j.Cursor+1)
		if ids := j.IDs[start:]; len(ids) > size {
			return Step{job: j, ids: ids[:size], cursor: ids[size-1]}, nil
		}
		return Step{job: j, ids: j.IDs[start:]}, nil
	}
	read := search.ScanWith
	if movesAllOpen(j) {
		read = search.ScanOpen
	}
	f, err := read(ctx, db.Work, j.QueueID, search.Scan{Filter: j.Filter, OldestFirst: true, Cursor: j.Cursor, Limit: size})
	step := Step{job: j, ids: takenIDs(j, f.Messages, newest), cursor: f.Cursor}
	if step.cursor >= newest {
		step.cursor = 0
	}
	return step, err
}

// movesAllOpen reports whether a job takes queued, delayed and errored messages together.
func movesAllOpen(j *record.Job) bool { return j.Action == record.Move && j.Filter.State == "" }

// takenIDs returns the ids of those matches of a job's filter that the job takes. It leaves out the messages that were
// stored or settled after it was made. Otherwise it might never end.
func takenIDs(j *record.Job, matches []record.Summary, newest int64) (ids []int64) {
	for _, m := range matches {
		stateFits := !movesAllOpen(j) || m.State == record.Errored
		settledInTime := stateFits && !m.TriedAt.After(j.Cutoff())
		if m.ID <= newest && (m.State.Waits() || settledInTime) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Before returns the part of a step of a copy or a move that comes before the message id. That message must be in the
// step, and not be the first that the job can take.
func (s Step) Before(id int64) Step {
	return s.through(s.positions[slices.Index(s.ids, id)] - 1)
}

// through returns the part of the step that ends at a position.
func (s Step) through(position int64) Step {
	n, _ := slices.BinarySearch(s.positions, position+1)
	s.ids = s.ids[:n]
	s.positions = s.positions[:n]
	s.cursor = position
	return s
}

// addProgress adds the statement that records the step. It fails with
// [repository.ErrStale] if another node has taken the step, or the job was cancelled.
func (s Step) addProgress(batch *pgx.Batch, done int) {
	j := s.job
	last := j.LastID
	if done > 0 {
		last = s.ids[len(s.ids)-1]
	}
	due := j.ClaimedAt
	if j.PerSecond > 0 {
		due = due.Add(time.Duration(float64(done) / j.PerSecond * float64(time.Second)))
	}
	reachedLimit := j.Limit > 0 && j.Done+int64(done) >= j.Limit
	ended := s.cursor == 0 || reachedLimit
	j.Result = nil
	if ended {
		j.Result = &record.JobResult{Done: j.Done + int64(done), Skipped: j.Skipped + int64(len(s.ids)-done)}
	}
	if ended && j.Result.Done == 0 {
		access.AddAuditUnchanged(batch, j.AuditEntry)
	}
	batch.Queue(`
		WITH advanced AS (
			UPDATE sluice.job SET cursor = $3, done = done + $4, skipped = skipped + $5, last_id = $6, obstacle = '',
				due_at = greatest($7, now()), finished_at = CASE WHEN $8 THEN now() END
			WHERE id = $1 AND cursor = $2 AND finished_at IS NULL RETURNING id)
		SELECT `+fragment.RefuseStaleSQL+` WHERE NOT EXISTS (SELECT FROM advanced)`,
		j.ID, j.Cursor, s.cursor, done, len(s.ids)-done, last, due, ended)
}

// RunStep runs a step of a requeue, shelve or purge, in one commit with the job's progress. revision is the queue's
// new revision, or 0 if nothing changed for its owner.
func RunStep(ctx context.Context, db *repository.DB, s Step) (revision int64, err error) {
	err = pgx.BeginFunc(ctx, db.Work, func(tx pgx.Tx) (err error) {
		if s.job.Waiting {
			if err := failWaiting(ctx, tx, *s.job, s.ids); err != nil {
				return err
			}
		}
		var done int
		done, revision, err = messages.ApplyAction(ctx, tx, *s.job, s.ids)
		if err == nil && s.job.Erases {
			err = messages.EraseSettled(ctx, tx, s.job.QueueID, record.Shelved, s.ids)
		}
		if err != nil {
			return err
		}
		var batch pgx.Batch
		s.addProgress(&batch, done)
		if s.job.Action == record.Requeue {
			s.addQueued(&batch, s.job.QueueID, requeuedSQL, s.ids)
		}
		return tx.SendBatch(ctx, &batch).Close()
	})
	if err != nil {
		return 0, repository.TranslateError(err)
	}
	return revision, nil
}
