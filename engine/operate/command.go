package operate

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/engine/audit"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository/messages"
	"github.com/sluice-engine/sluice/repository/search"
)

// commandTimeout is how long an operator waits for the queue's owner.
const commandTimeout = 2 * time.Second

// A MessageCommand is an operator's request to retry, error or skip one message.
type MessageCommand struct {
	// By and Note go in the message's history.
	By, Note string
	// Attempts, unless 0, is the number of attempts that the operator saw. A retry does nothing if there have been
	// more since, so that sending it twice has the effect of sending it once.
	Attempts int32
}

// CommandResult is the state of a message after a [MessageCommand].
type CommandResult struct {
	State record.State
	// Pending says that the command is stored, but not yet applied. It is applied when the attempt in flight has
	// ended, or when the queue has an owner.
	Pending bool
}

// RetryNow ends the wait of a message that is delayed, or waits for a retry. The queue's order, pauses and
// throttle still apply. The rate limit on retries while a partner is down does not.
func (o *Operator) RetryNow(ctx context.Context, id string, c MessageCommand) (CommandResult, error) {
	q, m, err := o.commandTarget(ctx, id, c)
	switch {
	case err != nil:
		return CommandResult{}, err
	case !m.State.Waits() && m.Attempts > 0 && (c.Attempts != 0 || m.State == record.Processed):
		return ignored(ctx, m.State), nil
	case !m.State.Waits():
		return CommandResult{}, errs.New(errs.ErrInvalid, "message %d is %s, so it waits for no try; requeue it instead", m.ID, m.State)
	case m.DueAt.IsZero(), c.Attempts != 0 && c.Attempts != m.Attempts:
		audit.From(ctx).Unchanged("the message was not waiting for that try")
		return CommandResult{State: m.State}, nil
	}
	command := messages.Command{Message: m.ID, Kind: messages.RetryCommand, Attempts: m.Attempts}
	steps := record.Steps(m.History)
	if len(steps) == 0 || steps[len(steps)-1].Outcome != record.RetriedNow {
		command.Entry = c.entry(record.RetriedNow)
	}
	return q.command(ctx, command)
}

// ErrorNow errors a queued message. The queue's on_error then applies to it. An attempt in flight finishes
// first, and if that succeeds, the message is not errored.
func (o *Operator) ErrorNow(ctx context.Context, id string, c MessageCommand) (CommandResult, error) {
	q, m, err := o.commandTarget(ctx, id, c)
	switch {
	case err != nil:
		return CommandResult{}, err
	case m.State == record.Errored:
		return ignored(ctx, m.State), nil
	case m.State != record.Queued:
		return CommandResult{}, errs.New(errs.ErrInvalid, "message %d is %s, and only a queued message can be errored", m.ID, m.State)
	}
	return q.command(ctx, messages.Command{
		Message: m.ID, Kind: messages.ErrorCommand, By: c.By,
		Entry: c.entry(record.ErroredNow), Erases: q.ErroringErases(),
	})
}

// Skip shelves a message that is retrying or errored, so that those behind it can run. An attempt in flight
// finishes first, and if that succeeds, the message is not shelved.
func (o *Operator) Skip(ctx context.Context, id string, c MessageCommand) (CommandResult, error) {
	q, m, err := o.commandTarget(ctx, id, c)
	switch {
	case err != nil:
		return CommandResult{}, err
	case m.State == record.Shelved:
		return ignored(ctx, m.State), nil
	case m.State == record.Queued && !m.IsRetrying():
		return CommandResult{}, errs.New(errs.ErrInvalid, "message %d is not retrying, and only one that is, or an error, can be skipped", m.ID)
	case m.State != record.Queued && m.State != record.Errored:
		return CommandResult{}, errs.New(errs.ErrInvalid, "message %d is %s, so it blocks nothing", m.ID, m.State)
	}
	return q.command(ctx, messages.Command{
		Message: m.ID, Kind: messages.SkipCommand,
		Entry: c.entry(string(record.Shelve)), Erases: q.erases(record.Shelved),
	})
}

// ignored is the result of a command that has nothing to do, because of the message's state.
func ignored(ctx context.Context, state record.State) CommandResult {
	audit.From(ctx).Unchanged("the message was already %s", state)
	return CommandResult{State: state}
}

func (c MessageCommand) entry(outcome string) string {
	return record.Append("", record.OperatorStep(outcome, c.By, c.Note))
}

func (o *Operator) commandTarget(ctx context.Context, id string, c MessageCommand) (*Queue, *search.Detail, error) {
	if err := checkNote(c.Note); err != nil {
		return nil, nil, err
	}
	d, err := search.Message(ctx, o.db, cursor.ParseID(id))
	if err != nil {
		return nil, nil, errs.Lookup(err, "message", id)
	}
	q, err := o.FindQueue(ctx, d.Channel, d.Queue)
	if err == nil {
		err = q.CheckLoaded()
	}
	return q, &d, err
}

// command stores a command for the queue's owner, and waits up to commandTimeout for the owner to apply it.
func (q *Queue) command(ctx context.Context, command messages.Command) (result CommandResult, err error) {
	db := q.db
	earlier, err := messages.PendingCommand(ctx, db, q.ID, command.Message)
	if err != nil {
		return result, errs.Database(err)
	}
	if err := q.noteRevision(messages.StoreCommand(ctx, db, q.ID, command)); err != nil {
		return result, err
	}
	waiting, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	result.Pending = true
	poll := backoff.Policy{Initial: 5 * time.Millisecond, Max: 200 * time.Millisecond}
	for n := 1; result.Pending; n++ {
		if !backoff.Sleep(waiting, poll.Wait(n)) {
			break
		}
		kind, err := messages.PendingCommand(ctx, db, q.ID, command.Message)
		if err != nil {
			return result, errs.Database(err)
		}
		result.Pending = kind != messages.NoCommand
	}
	d, err := search.Message(ctx, db, command.Message)
	if err != nil {
		return result, errs.Database(err)
	}
	result.State = d.State
	noteCommand(ctx, command, earlier, result)
	return result, nil
}

// noteCommand notes a stored command for the audit log. earlier is the command that was pending before it. One that
// is still pending counts as a change.
func noteCommand(ctx context.Context, command messages.Command, earlier messages.CommandKind, result CommandResult) {
	notes := audit.From(ctx)
	missedSkip := command.Kind == messages.SkipCommand && result.State != record.Shelved
	missedError := command.Kind == messages.ErrorCommand && result.State != record.Errored
	switch {
	case earlier >= command.Kind:
		notes.Unchanged("an earlier command was still pending")
	case !result.Pending && (missedSkip || missedError):
		notes.Unchanged("the message had become %s", result.State)
	default:
		notes.Add(account.Changed, command.Message)
	}
}
