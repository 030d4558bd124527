package engine

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// jobPoll is how often a node looks unasked for jobs that other nodes have left, and tries a failed step again.
	jobPoll = 2 * time.Second
	// copyPoll is how often a copy looks for room in a full queue.
	copyPoll = 250 * time.Millisecond
	// loadedPoll is how often a job on waiting messages looks whether every node has let go of their queue.
	loadedPoll = 500 * time.Millisecond
	// jobRest is the shortest wait, for when the job that is due is locked.
	jobRest = 5 * time.Millisecond
)

// runJobs works through operators' jobs, a step of each in turn. A job that must wait does so in the database.
func (e *Engine) runJobs(ctx context.Context) {
	for ctx.Err() == nil {
		job, wait, err := e.db.ClaimJob(ctx, jobPoll)
		if job != nil {
			err = e.advance(ctx, job)
		}
		if err != nil {
			e.trouble(err)
		}
		if job == nil {
			select {
			case <-ctx.Done():
			case <-e.jobAdded:
			case <-time.After(max(wait, jobRest)):
			}
		}
	}
}

// advance takes a job one step further, or notes why it cannot.
func (e *Engine) advance(ctx context.Context, job *repository.Job) error {
	switch err := e.step(ctx, job); {
	case err == nil && job.Ending != nil:
		e.options.Log.Info("a job has finished", "event", "job.finished", "channel", job.Channel, "device", job.Queue,
			"job", job.ID, "action", job.Action, "by", job.By, "done", job.Ending.Done, "skipped", job.Ending.Skipped)
		return nil
	case err == nil || errors.Is(err, repository.ErrStale):
		return nil
	case errors.Is(err, devices.ErrFull):
		return e.db.PostponeJob(ctx, job, "there is no room in the quota of "+job.To+" or of the server", copyPoll)
	case errors.Is(err, repository.ErrLoaded):
		return e.db.PostponeJob(ctx, job, "a node has the queue "+job.Channel+"/"+job.Queue+" loaded, so its waiting messages stay where they are", loadedPoll)
	case errors.Is(err, ErrInvalid), errors.As(err, new(queue.Cancelled)):
		return e.db.PostponeJob(ctx, job, err.Error(), jobPoll)
	default:
		return errors.Join(e.db.PostponeJob(ctx, job, "the database did not take the last step", jobPoll), err)
	}
}

func (e *Engine) step(ctx context.Context, job *repository.Job) error {
	if err := e.review.allows(ctx, job); err != nil {
		return err
	}
	step, err := e.db.NextStep(ctx, job)
	if err != nil {
		return err
	}
	if job.Next {
		// The order of devices may change while the job runs.
		if job.Continuations, _, err = e.continuations(repository.AsWork(ctx), job.QueueID); err != nil {
			return err
		}
	}
	if !job.Action.HasTarget() {
		revision, err := e.db.TakeStep(ctx, step, record.WithoutQuotes)
		if q := e.loaded().queues[job.QueueID]; q != nil {
			q.queue.Notice(revision)
		}
		return err
	}
	target, err := e.jobTarget(job)
	if err != nil {
		return err
	}
	if job.Action == repository.Move {
		step, movers, err := e.db.Movers(ctx, step)
		if err != nil {
			return err
		}
		target.adoptResumePoints(job.Queue, movers)
		return target.queue.Move(ctx, step, movers, job.Entry)
	}
	step, originals, err := e.db.Originals(ctx, step)
	if err != nil {
		return err
	}
	return target.queue.Copy(ctx, step, originals, job.Entry)
}
