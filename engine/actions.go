package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// enqueueTimeout is how long Enqueue waits for the database, or for a synchronous queue's lane.
	enqueueTimeout = 10 * time.Second
	maxNote        = 1000
	maxActionIDs   = 10_000
)

// Enqueue stores a message in the queue, past any devices ahead of it. A
// SourceID that the queue has been given before makes it a duplicate. It is
// refused at a full quota. A synchronous queue processes it first, under ctx.
func (q *Queue) Enqueue(ctx context.Context, m *devices.Message) (id string, duplicate bool, err error) {
	waiting, cancel := context.WithTimeout(ctx, enqueueTimeout)
	defer cancel()
	verdict := q.queue.Emit(waiting, ctx, queue.Sender{}, []*devices.Message{m})[0]
	switch {
	case errors.Is(verdict.Err, devices.ErrTooLarge):
		return "", false, refuse(ErrTooLarge, "%v", verdict.Err)
	case errors.Is(verdict.Err, devices.ErrFull):
		return "", false, refuse(ErrFull, "%v", verdict.Err)
	case errors.Is(verdict.Err, devices.ErrFailed):
		return "", false, refuse(ErrFailed, "%v", verdict.Err)
	case verdict.Err != nil:
		return "", false, refuse(ErrUnavailable, "%v", verdict.Err)
	}
	return verdict.ID, verdict.Duplicate, nil
}

// Pause stops the queue's processing on every node, until [Queue.Resume]. The
// queue still takes messages in, and those in flight finish.
func (q *Queue) Pause(ctx context.Context, by, reason string) error {
	if err := checkNote(reason); err != nil {
		return err
	}
	return q.changed(q.engine.db.Pause(ctx, q.queue.ID, by, reason))
}

// Resume ends the queue's pause.
func (q *Queue) Resume(ctx context.Context) error {
	return q.changed(q.engine.db.Resume(ctx, q.queue.ID))
}

// PauseKey stops the processing of one key's messages, until [Queue.ResumeKey].
// The other keys pass them. The key need not have a message yet.
func (q *Queue) PauseKey(ctx context.Context, key, by, reason string) error {
	if err := cmp.Or(checkKey(key), checkNote(reason)); err != nil {
		return err
	}
	if q.queue.Settings.Mode == config.Synchronous {
		return refuse(ErrInvalid, "a synchronous queue has nowhere to keep a paused key's messages; pause the whole queue")
	}
	return q.changed(q.engine.db.PauseKey(ctx, q.queue.ID, key, by, reason))
}

// ResumeKey ends a key's pause.
func (q *Queue) ResumeKey(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return q.changed(q.engine.db.ResumeKey(ctx, q.queue.ID, key))
}

func checkKey(key string) error {
	if key == "" {
		return refuse(ErrInvalid, "say which key; messages without one can only be paused with their queue")
	}
	return nil
}

func (q *Queue) changed(revision int64, err error) error {
	q.queue.Notice(revision)
	return unavailable(err)
}

func checkNote(note string) error {
	if len(note) > maxNote {
		return refuse(ErrInvalid, "a reason or note holds at most %d bytes, and this one has %d", maxNote, len(note))
	}
	return nil
}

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
	request, err := q.request(o)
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

func (q *Queue) request(o Order) (r repository.Request, err error) {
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
	return r, q.checkFilter(r.Filter)
}

// Job returns a job with its progress.
func (e *Engine) Job(ctx context.Context, id string) (repository.Job, error) {
	job, err := e.db.Job(ctx, parseID(id))
	return job, missing(err, "job", id)
}
