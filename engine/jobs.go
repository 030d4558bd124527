package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

const maxActionIDs = 10_000

// An Order is an operator's action on some of a queue's settled messages.
type Order struct {
	Action repository.Action
	// FromTop makes a requeue start again from the message as received, where
	// an error would resume at the device that failed.
	FromTop bool
	// Either IDs or Filter picks the messages.
	IDs    []string
	Filter *repository.Filter
	// By and Note go in each message's history.
	By, Note string
	// Token, unless empty, makes the same order sent twice count once.
	Token string
}

// Act stores an order as a job, which some node carries out.
func (q *Queue) Act(ctx context.Context, o Order) (repository.Job, error) {
	request, err := q.request(ctx, o)
	if err != nil {
		return repository.Job{}, err
	}
	job, err := q.engine.db.AddJob(ctx, q.queue.ID, request, o.Token)
	if errors.Is(err, repository.ErrTokenUsed) {
		return repository.Job{}, refuse(ErrInvalid, "this idempotency key was used for a different action, job %d; give each action its own", job.ID)
	}
	select {
	case q.engine.jobAdded <- struct{}{}:
	default:
	}
	return job, unavailable(err)
}

func (q *Queue) request(ctx context.Context, o Order) (r repository.Request, err error) {
	switch {
	case o.Action != repository.Requeue && o.Action != repository.Shelve && o.Action != repository.Purge:
		return r, refuse(ErrInvalid, "there is no action %.64q; the actions are requeue, shelve and purge", o.Action)
	case o.FromTop && o.Action != repository.Requeue:
		return r, refuse(ErrInvalid, "only a requeue can start from the top")
	case (len(o.IDs) == 0) == (o.Filter == nil):
		return r, refuse(ErrInvalid, "pick the messages with either ids or a filter")
	case len(o.IDs) > maxActionIDs:
		return r, refuse(ErrInvalid, "an action takes at most %d ids, and this one has %d; use a filter", maxActionIDs, len(o.IDs))
	case o.Filter != nil && o.Filter.State == "":
		return r, refuse(ErrInvalid, "an action's filter needs a state, so that it cannot pick every message by mistake")
	case o.Filter != nil && o.Filter.State.Waits():
		return r, refuse(ErrInvalid, "%s messages are still waiting, and actions are for settled ones", o.Filter.State)
	}
	step := record.Step{Outcome: string(o.Action), Reason: o.Note, By: o.By, At: record.At(time.Now())}
	r = repository.Request{Action: o.Action, FromTop: o.FromTop, By: o.By, Entry: record.Append("", step)}
	r.Erases = o.Action == repository.Shelve && slices.Contains(q.queue.Settings.DeleteBodyOn, string(repository.Shelved))
	if o.Filter != nil {
		r.Filter = *o.Filter
	}
	for _, text := range o.IDs {
		id := parseID(text)
		if id == 0 {
			return r, refuse(ErrInvalid, "%.64q is not a message's id", text)
		}
		r.IDs = append(r.IDs, id)
	}
	slices.Sort(r.IDs)
	r.IDs = slices.Compact(r.IDs)
	if err := checkNote(o.Note); err != nil {
		return r, err
	}
	return r, q.CheckFilter(ctx, r.Filter)
}

// Job returns a job with its progress.
func (e *Engine) Job(ctx context.Context, id string) (repository.Job, error) {
	job, err := e.db.Job(ctx, parseID(id))
	return job, missing(err, "job", id)
}

// runJobs works through operators' jobs. It also looks unasked, for those that a stopped node left.
func (e *Engine) runJobs(ctx context.Context) {
	poll := time.NewTicker(2 * time.Second)
	defer poll.Stop()
	for ctx.Err() == nil {
		step, stepped, err := e.db.StepJob(ctx, record.WithoutQuotes)
		if err != nil {
			e.trouble(err)
		}
		if stepped {
			if q := e.queues[step.Queue]; q != nil {
				q.queue.Notice(step.Revision)
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-e.jobAdded:
		case <-poll.C:
		}
	}
}
