package operate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository/jobs"
)

const (
	// The lowest and the highest rate of a job, in messages a second.
	minRate, maxRate = 0.001, 100_000
)

// A BulkAction is an operator's action on some of a queue's messages. Waiting messages can only be moved or
// purged, and only if their queue is orphaned.
type BulkAction struct {
	Action record.Action
	// FromFirstDevice makes a requeue or a move start again from the message as received, where
	// an error would resume at the device that failed.
	FromTop bool
	// Next makes a requeue take only errors at a removed device, which go on with the device after it.
	Next bool
	// To is the queue that a copy or a move goes to, as channel/queue.
	To string
	// Either IDs or Filter picks the messages.
	IDs    []string
	Filter *record.Filter
	// Limit, unless 0, restricts the action to this number of the oldest messages.
	Limit int64
	// PerSecond, unless 0, is the maximum rate.
	PerSecond float64
	// Preview, as far as it is filled in, is what the operator was shown. The job leaves out what was settled since.
	Preview
	// By and Note go in each message's history.
	By, Note string
	// Token, unless empty, is an idempotency key: the same action sent twice makes one job.
	Token string
}

// A Preview is how many messages a bulk action selects, and when they were counted.
type Preview struct {
	inspect.Total
	AsOf time.Time
}

// DryRun checks a bulk action and counts its messages. A copy or a move need not name its target yet.
func (q *Queue) DryRun(ctx context.Context, a BulkAction) (p Preview, err error) {
	request, err := q.jobRequest(ctx, a)
	if err != nil {
		return p, err
	}
	p.AsOf, err = jobs.DatabaseTime(ctx, q.db)
	if err != nil {
		return p, errs.Database(err)
	}
	p.Total, err = q.countSelected(ctx, request)
	return p, err
}

// countSelected counts the messages that a request picks.
func (q *Queue) countSelected(ctx context.Context, r record.JobRequest) (total inspect.Total, err error) {
	switch {
	case r.IDs == nil && r.Next:
		total, err = q.countContinuing(ctx, r.Filter)
	case r.IDs == nil && r.Filter.State == "":
		total, err = q.countOpen(ctx, r.Filter)
	case r.IDs == nil && r.Filter.State == record.Shelved && r.Action != record.Purge:
		total, err = q.countNotReplaced(ctx, r)
	case r.IDs == nil:
		total, err = q.Count(ctx, r.Filter)
	default:
		var messages []record.Summary
		messages, err = q.Unaudited().Summaries(ctx, r.IDs...)
		total.Count = int64(len(slices.DeleteFunc(messages, r.Skips)))
	}
	if r.Limit > 0 && total.Count >= r.Limit {
		total = inspect.Total{Count: r.Limit}
	}
	return total, err
}

// Act stores a bulk action as a job, which some node carries out.
func (q *Queue) Act(ctx context.Context, a BulkAction) (job record.Job, err error) {
	request, err := q.jobRequest(ctx, a)
	if err != nil {
		return job, err
	}
	if a.Action.HasTarget() && a.To == "" {
		return job, errs.New(errs.ErrInvalid, `say which queue to %s to, with "to": channel/queue`, a.Action)
	}
	if a.Count <= 0 {
		a.Total, err = q.countSelected(ctx, request)
		if err != nil {
			return job, err
		}
	}
	request.Expected = record.ExpectedCount{Count: a.Count, AtLeast: a.AtLeast}
	request.AuditEntry = audit.From(ctx).Entry()
	job, err = jobs.Create(ctx, q.db, q.ID, request, a.Token)
	if errors.Is(err, jobs.ErrTokenUsed) {
		return record.Job{},
			errs.New(errs.ErrInvalid, "this idempotency key was used for a different action, job %d; give each action its own", job.ID)
	}
	if job.AuditEntry.ID != request.AuditEntry.ID {
		audit.From(ctx).Unchanged("an earlier request had started the job")
	}
	wake.Signal(q.operator.jobAdded)
	return job, errs.Database(err)
}

func (a BulkAction) check() error {
	switch {
	case !slices.Contains([]record.Action{record.Requeue, record.Shelve, record.Purge, record.Copy, record.Move}, a.Action):
		return errs.New(errs.ErrInvalid, "there is no action %.64q; the actions are requeue, shelve, purge, copy and move", a.Action)
	case a.FromTop && a.Action != record.Requeue && a.Action != record.Move:
		return errs.New(errs.ErrInvalid, "only a requeue or a move can start from the top")
	case a.Next && (a.Action != record.Requeue || a.FromTop):
		return errs.New(errs.ErrInvalid, "only a requeue can continue at the next device")
	case a.To != "" && !a.Action.HasTarget():
		return errs.New(errs.ErrInvalid, `only a copy or a move takes "to"`)
	case (len(a.IDs) == 0) == (a.Filter == nil):
		return errs.New(errs.ErrInvalid, "pick the messages with either ids or a filter")
	case len(a.IDs) > inspect.MaxActionIDs:
		return errs.New(errs.ErrInvalid, "an action takes at most %d ids, and this one has %d; use a filter", inspect.MaxActionIDs, len(a.IDs))
	case a.Limit < 0:
		return errs.New(errs.ErrInvalid, "the limit is a whole number from 1 up, not %d", a.Limit)
	case a.PerSecond != 0 && (cmp.Less(a.PerSecond, minRate) || a.PerSecond > maxRate):
		return errs.New(errs.ErrInvalid, "a pace is from %v to %v messages a second, not %v", minRate, maxRate, a.PerSecond)
	case a.Filter == nil:
	case a.Next && a.Filter.State != record.Errored && a.Filter.State != record.Shelved:
		return errs.New(errs.ErrInvalid, "only errored and shelved messages can continue at the next device")
	case a.Action == record.Move:
		if state := a.Filter.State; state != "" && state != record.Errored && !state.Waits() {
			return errs.New(errs.ErrInvalid, "only waiting and errored messages can be moved; others can be copied")
		}
	case a.Filter.State == "":
		return errs.New(errs.ErrInvalid, "an action's filter needs a state, so that it cannot pick every message by mistake")
	case a.Filter.State.Waits():
	case a.Action == record.Shelve && a.Filter.State != record.Errored:
		return errs.New(errs.ErrInvalid, "only errored messages can be shelved")
	}
	return checkNote(a.Note)
}

func (q *Queue) jobRequest(ctx context.Context, a BulkAction) (r record.JobRequest, err error) {
	if err := a.check(); err != nil {
		return r, err
	}
	if a.Action == record.Requeue {
		if err := q.checkRuns(); err != nil {
			return r, err
		}
	}
	var target *engine.Queue
	if a.To != "" {
		target, err = actionTarget(q.engine.Snapshot(), q.ID, a.To)
		if err != nil {
			return r, err
		}
	}
	step := record.OperatorStep(string(a.Action), a.By, a.Note)
	if a.Action == record.Move {
		step.To = a.To
	}
	if a.Next {
		step.To = "the next device"
		step.Continues = true
	}
	r = record.JobRequest{
		Action: a.Action, FromTop: a.FromTop, Next: a.Next, To: a.To, AsOf: a.AsOf, Limit: a.Limit, PerSecond: a.PerSecond,
		By: a.By, Note: a.Note, Entry: record.Append("", step),
	}
	switch a.Action {
	case record.Shelve:
		r.Erases = q.erases(record.Shelved)
	case record.Move:
		r.Erases = q.erases(record.Processed)
	}
	r.Waiting, err = q.takesWaiting(a)
	if err != nil {
		return r, err
	}
	if target != nil {
		r.ToID = target.ID
	}
	if target != nil && r.Waiting {
		if err := q.checkPauses(ctx, target); err != nil {
			return r, err
		}
	}
	if a.Next {
		if err := q.checkContinue(ctx, &r); err != nil {
			return r, err
		}
	}
	if a.Filter != nil {
		r.Filter = q.Scope(*a.Filter)
	}
	r.IDs, err = cursor.ParseIDs(a.IDs)
	if err != nil {
		return r, err
	}
	return r, q.CheckFilter(r.Filter)
}

// checkRuns refuses a requeue in a queue that no node has loaded.
func (q *Queue) checkRuns() error {
	if q.Loaded != nil || len(q.OtherNodes) > 0 {
		return nil
	}
	return errs.New(errs.ErrInvalid, "the queue %s is in no channel file, so nothing would process requeued messages; "+
		"put the queue back, or move or copy them to another queue", q.Address())
}

// CopyTargets returns the addresses of the queues that this one's messages can be copied or moved to, sorted.
func (q *Queue) CopyTargets() (addresses []string) {
	for id, other := range q.engine.Snapshot().Queues {
		if id != q.ID && other.Settings.Mode != config.Synchronous {
			addresses = append(addresses, other.Address())
		}
	}
	slices.Sort(addresses)
	return addresses
}

// takesWaiting reports whether a bulk action includes the queue's waiting messages.
// It refuses an action that selects them when they cannot be taken.
func (q *Queue) takesWaiting(a BulkAction) (bool, error) {
	waits := a.Filter != nil && (a.Filter.State == "" || a.Filter.State.Waits())
	switch {
	case a.Action != record.Move && a.Action != record.Purge:
		if waits {
			return false, errs.New(errs.ErrInvalid, "%s messages are still waiting, and a %s is for settled ones", a.Filter.State, a.Action)
		}
		return false, nil
	case q.Loaded == nil && len(q.OtherNodes) == 0:
		return a.Filter == nil || waits, nil
	case !waits:
		return false, nil
	case q.Loaded == nil:
		return false, errs.New(errs.ErrInvalid, "the queue %s is still loaded on %s, so its waiting messages cannot be taken; "+
			"reload or stop that first, or pick the errored ones",
			q.Address(), strings.Join(q.OtherNodes, ", "))
	case a.Filter.State == "":
		return false, errs.New(errs.ErrInvalid,
			"the queue %s is loaded, so only its errors can be moved; give the filter the state errored", q.Address())
	}
	return false, errs.New(errs.ErrInvalid,
		"%s messages are still waiting, and actions are for settled ones while the queue is loaded", a.Filter.State)
}

// countOpen counts the queued, delayed and errored messages that a filter without a state picks.
func (q *Queue) countOpen(ctx context.Context, f record.Filter) (all inspect.Total, err error) {
	for _, state := range []record.State{record.Queued, record.Delayed, record.Errored} {
		f.State = state
		total, err := q.Count(ctx, f)
		if err != nil {
			return inspect.Total{}, err
		}
		all = all.Plus(total)
	}
	return all, nil
}

// CancelJob stops a job, without undoing what it has done. It does nothing to a job that has finished.
func (o *Operator) CancelJob(ctx context.Context, id, by string) (record.Job, error) {
	cancelled, err := jobs.Cancel(ctx, o.db, cursor.ParseID(id), by)
	if err != nil {
		return record.Job{}, errs.Database(err)
	}
	if !cancelled {
		audit.From(ctx).Unchanged("the job had already ended")
	}
	return o.Job(ctx, id)
}
