package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

const (
	maxActionIDs = 10_000
	// The slowest and the fastest pace, in messages a second.
	minPace, maxPace = 0.001, 100_000
)

// An Order is an operator's action on some of a queue's messages. Those that
// wait can only be moved or purged, and only once their queue is gone.
type Order struct {
	Action repository.Action
	// FromTop makes a requeue or a move start again from the message as received, where
	// an error would resume at the device that failed.
	FromTop bool
	// To is the queue that a copy or a move goes to, as channel/queue.
	To string
	// Either IDs or Filter picks the messages.
	IDs    []string
	Filter *repository.Filter
	// Limit, unless 0, keeps to so many of the oldest.
	Limit int64
	// PerSecond, unless 0, is the pace.
	PerSecond float64
	// Preview, as far as it is filled in, is what the operator was shown. The job leaves out what was settled since.
	Preview
	// By and Note go in each message's history.
	By, Note string
	// Token, unless empty, makes the same order sent twice count once.
	Token string
}

// A Preview is how many messages an order picks, and when they were counted.
type Preview struct {
	Total
	AsOf time.Time
}

// DryRun checks an order and counts its messages. A copy or a move need not name its target yet.
func (q *Queue) DryRun(ctx context.Context, o Order) (p Preview, err error) {
	request, err := q.request(ctx, o)
	if err != nil {
		return p, err
	}
	if p.AsOf, err = q.engine.db.Now(ctx); err != nil {
		return p, unavailable(err)
	}
	p.Total, err = q.picked(ctx, request)
	return p, err
}

// picked counts the messages that a request picks.
func (q *Queue) picked(ctx context.Context, r repository.Request) (total Total, err error) {
	switch {
	case r.IDs == nil && r.Filter.State == "":
		total, err = q.countOpen(ctx, r.Filter)
	case r.IDs == nil:
		total, err = q.Count(ctx, r.Filter)
	default:
		var messages []repository.Summary
		messages, err = q.engine.db.Summaries(ctx, slices.Repeat([]repository.QueueID{q.queue.ID}, len(r.IDs)), r.IDs)
		total.Count, err = int64(len(slices.DeleteFunc(messages, r.Skips))), unavailable(err)
	}
	if r.Limit > 0 && total.Count >= r.Limit {
		total = Total{Count: r.Limit}
	}
	return total, err
}

// Act stores an order as a job, which some node carries out.
func (q *Queue) Act(ctx context.Context, o Order) (job repository.Job, err error) {
	request, err := q.request(ctx, o)
	if err != nil {
		return job, err
	}
	if o.Action.HasTarget() && o.To == "" {
		return job, refuse(ErrInvalid, `say which queue to %s to, with "to": channel/queue`, o.Action)
	}
	if o.Count <= 0 {
		if o.Total, err = q.picked(ctx, request); err != nil {
			return job, err
		}
	}
	request.Expected = repository.Expected{Count: o.Count, AtLeast: o.AtLeast}
	job, err = q.engine.db.AddJob(ctx, q.queue.ID, request, o.Token)
	if errors.Is(err, repository.ErrTokenUsed) {
		return repository.Job{}, refuse(ErrInvalid, "this idempotency key was used for a different action, job %d; give each action its own", job.ID)
	}
	wake.Nudge(q.engine.jobAdded)
	return job, unavailable(err)
}

func (o Order) check() error {
	switch {
	case !slices.Contains([]repository.Action{repository.Requeue, repository.Shelve, repository.Purge, repository.Copy, repository.Move}, o.Action):
		return refuse(ErrInvalid, "there is no action %.64q; the actions are requeue, shelve, purge, copy and move", o.Action)
	case o.FromTop && o.Action != repository.Requeue && o.Action != repository.Move:
		return refuse(ErrInvalid, "only a requeue or a move can start from the top")
	case o.To != "" && !o.Action.HasTarget():
		return refuse(ErrInvalid, `only a copy or a move takes "to"`)
	case (len(o.IDs) == 0) == (o.Filter == nil):
		return refuse(ErrInvalid, "pick the messages with either ids or a filter")
	case len(o.IDs) > maxActionIDs:
		return refuse(ErrInvalid, "an action takes at most %d ids, and this one has %d; use a filter", maxActionIDs, len(o.IDs))
	case o.Limit < 0:
		return refuse(ErrInvalid, "the limit is a whole number from 1 up, not %d", o.Limit)
	case o.PerSecond != 0 && (cmp.Less(o.PerSecond, minPace) || o.PerSecond > maxPace):
		return refuse(ErrInvalid, "a pace is from %v to %v messages a second, not %v", minPace, maxPace, o.PerSecond)
	case o.Filter == nil:
	case o.Action == repository.Move:
		if state := o.Filter.State; state != "" && state != repository.Errored && !state.Waits() {
			return refuse(ErrInvalid, "only waiting and errored messages can be moved; others can be copied")
		}
	case o.Filter.State == "":
		return refuse(ErrInvalid, "an action's filter needs a state, so that it cannot pick every message by mistake")
	case o.Filter.State.Waits():
	case o.Action == repository.Shelve && o.Filter.State != repository.Errored:
		return refuse(ErrInvalid, "only errored messages can be shelved")
	}
	return checkNote(o.Note)
}

func (q *Queue) request(ctx context.Context, o Order) (r repository.Request, err error) {
	if err := o.check(); err != nil {
		return r, err
	}
	if o.To != "" {
		if _, err := q.engine.copyTarget(q.queue.ID, o.To); err != nil {
			return r, err
		}
	}
	step := record.Step{Outcome: string(o.Action), Reason: o.Note, By: o.By, At: record.At(time.Now())}
	if o.Action == repository.Move {
		step.To = o.To
	}
	r = repository.Request{
		Action: o.Action, FromTop: o.FromTop, To: o.To, AsOf: o.AsOf, Limit: o.Limit, PerSecond: o.PerSecond,
		By: o.By, Note: o.Note, Entry: record.Append("", step),
	}
	erases := func(state repository.State) bool {
		return slices.Contains(q.queue.Settings.DeleteBodyOn, string(state))
	}
	r.Erases = o.Action == repository.Shelve && erases(repository.Shelved) || o.Action == repository.Move && erases(repository.Processed)
	if r.Waiting, err = q.takesWaiting(o); err != nil {
		return r, err
	}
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
	return r, q.CheckFilter(ctx, r.Filter)
}

// copyTarget returns the queue at an address, if another's messages can be copied or moved to it.
func (e *Engine) copyTarget(from repository.QueueID, address string) (*Queue, error) {
	for id, q := range e.loaded().queues {
		switch {
		case q.queue.Address() != address:
		case id == from:
			return nil, refuse(ErrInvalid, "a copy or a move goes to another queue; to run messages again in their own, requeue them")
		case q.queue.Settings.Mode == config.Synchronous:
			return nil, refuse(ErrInvalid, "the queue %s is synchronous, and has nowhere to keep copies", address)
		default:
			return q, nil
		}
	}
	return nil, refuse(ErrInvalid, "the queue %.130q is in none of this node's channel files; a queue is written channel/queue", address)
}

// CopyTargets returns the addresses of the queues that this one's messages can be copied to, sorted.
func (q *Queue) CopyTargets() (addresses []string) {
	for id, other := range q.engine.loaded().queues {
		if id != q.queue.ID && other.queue.Settings.Mode != config.Synchronous {
			addresses = append(addresses, other.queue.Address())
		}
	}
	slices.Sort(addresses)
	return addresses
}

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

// veilJob takes out of a job what may quote a message, under [WithoutContent].
func veilJob(ctx context.Context, j *repository.Job) {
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

// parseCursor returns the id that a page's cursor holds, or 0 for the first page.
func parseCursor(cursor string) (int64, error) {
	id := parseID(cursor)
	if cursor != "" && id == 0 {
		return 0, refuse(ErrInvalid, "the cursor %.64q did not come from an earlier page", cursor)
	}
	return id, nil
}
