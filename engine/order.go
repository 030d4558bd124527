package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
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
	// Next makes a requeue take only errors at a removed device, which go on with the device after it.
	Next bool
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
	case r.IDs == nil && r.Next:
		total, err = q.countContinuing(ctx, r.Filter)
	case r.IDs == nil && r.Filter.State == "":
		total, err = q.countOpen(ctx, r.Filter)
	case r.IDs == nil:
		total, err = q.Count(ctx, r.Filter)
	default:
		var messages []repository.Summary
		messages, err = q.summaries(ctx, r.IDs...)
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
	case o.Next && (o.Action != repository.Requeue || o.FromTop):
		return refuse(ErrInvalid, "only a requeue can continue at the next device")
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
	case o.Next && o.Filter.State != repository.Errored && o.Filter.State != repository.Shelved:
		return refuse(ErrInvalid, "only errored and shelved messages can continue at the next device")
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
	var target *Queue
	if o.To != "" {
		if target, err = q.engine.actionTarget(q.queue.ID, o.To); err != nil {
			return r, err
		}
	}
	step := record.Step{Outcome: string(o.Action), Reason: o.Note, By: o.By, At: record.At(time.Now())}
	if o.Action == repository.Move {
		step.To = o.To
	}
	if o.Next {
		step.To = record.NextDevice
	}
	r = repository.Request{
		Action: o.Action, FromTop: o.FromTop, Next: o.Next, To: o.To, AsOf: o.AsOf, Limit: o.Limit, PerSecond: o.PerSecond,
		By: o.By, Note: o.Note, Entry: record.Append("", step),
	}
	r.Erases = o.Action == repository.Shelve && q.erases(repository.Shelved) || o.Action == repository.Move && q.erases(repository.Processed)
	if r.Waiting, err = q.takesWaiting(o); err != nil {
		return r, err
	}
	if target != nil {
		r.ToID = target.queue.ID
	}
	if target != nil && r.Waiting {
		if err := q.checkPauses(ctx, target); err != nil {
			return r, err
		}
	}
	if o.Next {
		if err := q.checkContinue(ctx, &r); err != nil {
			return r, err
		}
	}
	if o.Filter != nil {
		r.Filter = scoped(ctx, *o.Filter)
	}
	if r.IDs, err = parseIDs(o.IDs); err != nil {
		return r, err
	}
	return r, q.CheckFilter(ctx, r.Filter)
}

// actionTarget returns the queue at an address, if another's messages can be copied or moved to it.
func (e *Engine) actionTarget(from repository.QueueID, address string) (*Queue, error) {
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
	return nil, errNoTarget(address)
}

func errNoTarget(address string) error {
	return refuse(ErrInvalid, "the queue %.130q is in none of this node's channel files; a queue is written channel/queue", address)
}

// CopyTargets returns the addresses of the queues that this one's messages can be copied or moved to, sorted.
func (q *Queue) CopyTargets() (addresses []string) {
	for id, other := range q.engine.loaded().queues {
		if id != q.queue.ID && other.queue.Settings.Mode != config.Synchronous {
			addresses = append(addresses, other.queue.Address())
		}
	}
	slices.Sort(addresses)
	return addresses
}

// takesWaiting reports whether an order is to act on the queue's waiting messages too, and refuses one that needs to and cannot.
func (q *Queue) takesWaiting(o Order) (bool, error) {
	waits := o.Filter != nil && (o.Filter.State == "" || o.Filter.State.Waits())
	switch {
	case o.Action != repository.Move && o.Action != repository.Purge:
		if waits {
			return false, refuse(ErrInvalid, "%s messages are still waiting, and a %s is for settled ones", o.Filter.State, o.Action)
		}
		return false, nil
	case q.gone != nil && len(q.gone.nodes) == 0:
		return o.Filter == nil || waits, nil
	case !waits:
		return false, nil
	case q.gone != nil:
		return false, refuse(ErrInvalid, "the queue %s is still loaded on %s, so its waiting messages cannot be taken; reload or stop that first, or pick the errored ones",
			q.queue.Address(), strings.Join(q.gone.nodes, ", "))
	case o.Filter.State == "":
		return false, refuse(ErrInvalid, "the queue %s is loaded, so only its errors can be moved; give the filter the state errored", q.queue.Address())
	}
	return false, refuse(ErrInvalid, "%s messages are still waiting, and actions are for settled ones while the queue is loaded", o.Filter.State)
}

// countOpen counts the queued, delayed and errored messages that a filter without a state picks.
func (q *Queue) countOpen(ctx context.Context, f repository.Filter) (all Total, err error) {
	for _, f.State = range []repository.State{repository.Queued, repository.Delayed, repository.Errored} {
		total, err := q.Count(ctx, f)
		if err != nil {
			return Total{}, err
		}
		all = Total{all.Count + total.Count, all.AtLeast || total.AtLeast, all.Unsearched + total.Unsearched}
	}
	return all, nil
}
