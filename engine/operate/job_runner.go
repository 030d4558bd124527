package operate

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/jobs"
)

const (
	// jobPoll is how often a node polls for jobs that other nodes have left, and how soon a failed step is retried.
	jobPoll = 2 * time.Second
	// copyPoll is how often a copy looks for room in a full queue.
	copyPoll = 250 * time.Millisecond
	// loadedPoll is how often a job on waiting messages checks whether any node still has their queue loaded.
	loadedPoll = 500 * time.Millisecond
	// minJobWait is the shortest wait, for when the job that is due is locked.
	minJobWait = 5 * time.Millisecond
)

// A JobRunner is the service that carries out bulk actions. Every node runs one.
type JobRunner struct {
	operator *Operator
	engine   *engine.Engine
	db       *repository.DB
	added    <-chan struct{}
	// countAt is when the results of jobs are to be counted next.
	countAt time.Time
}

// JobRunner returns the runner for this node. It is woken when this operator adds a job.
func (o *Operator) JobRunner() *JobRunner {
	return &JobRunner{operator: o, engine: o.engine, db: o.db, added: o.jobAdded}
}

// Run implements [engine.Service]. It runs one step of each job at a time, so that a long job does not block the
// others. A job that must wait is postponed in the database.
func (r *JobRunner) Run(ctx, _ context.Context) {
	for ctx.Err() == nil {
		job, wait, err := jobs.Claim(ctx, r.db, jobPoll)
		if job != nil {
			err = r.advance(ctx, job)
		}
		if err != nil {
			r.engine.Database().Report(err)
		}
		r.countResults(ctx)
		if job == nil {
			wait = min(wait, time.Until(r.countAt))
			select {
			case <-ctx.Done():
			case <-r.added:
			case <-time.After(max(wait, minJobWait)):
			}
		}
	}
}

// countResults counts what has become of the messages that jobs have queued, if that is due.
func (r *JobRunner) countResults(ctx context.Context) {
	if time.Now().Before(r.countAt) {
		return
	}
	more, err := jobs.CountResults(ctx, r.db)
	if err != nil {
		r.engine.Database().Report(err)
	}
	if !more {
		r.countAt = time.Now().Add(jobPoll)
	}
}

// checkStillRuns returns an error if a requeue's queue has been removed from every node since the job began.
func (r *JobRunner) checkStillRuns(ctx context.Context, job *record.Job) error {
	if job.Action != record.Requeue || r.engine.Snapshot().Queues[job.QueueID] != nil {
		return nil
	}
	q, err := r.operator.FindQueue(repository.AsWork(ctx), job.Channel, job.Queue)
	if err != nil {
		return err
	}
	return q.checkRuns()
}

// advance takes a job one step further, or notes why it cannot.
func (r *JobRunner) advance(ctx context.Context, job *record.Job) error {
	err := r.step(ctx, job)
	cancelled, isCancelled := errors.AsType[queue.Cancelled](err)
	switch {
	case err == nil && job.Result != nil:
		r.engine.Options().Log.Info("a job has finished", "event", "job.finished", "channel", job.Channel, "device", job.Queue,
			"job", job.ID, "action", job.Action, "by", job.By, "done", job.Result.Done, "skipped", job.Result.Skipped)
		return nil
	case err == nil || errors.Is(err, repository.ErrStale):
		return nil
	case errors.Is(err, devices.ErrFull):
		return jobs.Postpone(ctx, r.db, job, "there is no room in the quota of "+job.To+" or of the server", copyPoll)
	case errors.Is(err, repository.ErrQueueLoaded):
		obstacle := "a node has the queue " + job.Channel + "/" + job.Queue + " loaded, so its waiting messages stay where they are"
		return jobs.Postpone(ctx, r.db, job, obstacle, loadedPoll)
	case isCancelled:
		// Every role sees the obstacle, so it leaves out the device's reason, which may quote a message.
		obstacle := "the device " + cancelled.Device + " ahead of " + job.To + " cannot work now"
		return jobs.Postpone(ctx, r.db, job, obstacle, jobPoll)
	case errors.Is(err, errs.ErrInvalid):
		return jobs.Postpone(ctx, r.db, job, err.Error(), jobPoll)
	default:
		return errors.Join(jobs.Postpone(ctx, r.db, job, "the database did not take the last step", jobPoll), err)
	}
}

func (r *JobRunner) step(ctx context.Context, job *record.Job) error {
	if err := r.engine.SecretScan().Allows(ctx, job); err != nil {
		return err
	}
	if err := r.checkStillRuns(ctx, job); err != nil {
		return err
	}
	step, err := jobs.NextStep(ctx, r.db, job)
	if err != nil {
		return err
	}
	if job.Next {
		// The order of devices may change while the job runs.
		job.Continuations, _, err = continuations(repository.AsWork(ctx), r.db, job.QueueID)
		if err != nil {
			return err
		}
	}
	if !job.Action.HasTarget() {
		revision, err := jobs.RunStep(ctx, r.db, step)
		if q := r.engine.Snapshot().Queues[job.QueueID]; q != nil {
			q.NoteRevision(revision)
		}
		return err
	}
	target, err := jobTarget(r.engine.Snapshot(), job)
	if err != nil {
		return err
	}
	if job.Action == record.Move {
		step, messages, err := jobs.ReadForMove(ctx, r.db, step)
		if err != nil {
			return err
		}
		adoptResumePoints(target, job.Queue, messages)
		return target.Move(ctx, step, messages, job.Entry)
	}
	step, originals, err := jobs.ReadForCopy(ctx, r.db, step)
	if err != nil {
		return err
	}
	return target.Copy(ctx, step, originals, job.Entry)
}
