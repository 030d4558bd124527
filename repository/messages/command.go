package messages

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A CommandKind is what a [Command] asks for. A command replaces an earlier one of a lower kind.
type CommandKind int

// The kinds of command.
const (
	NoCommand CommandKind = iota
	// RetryCommand ends the message's wait for a retry or a delay.
	RetryCommand
	// PostponeCommand puts off the message's next attempt, so that [StoreFix] can replace it.
	PostponeCommand
	// ErrorCommand makes the message errored.
	ErrorCommand
	// SkipCommand shelves the message.
	SkipCommand
)

// commandKindSQL gives the [CommandKind] of a row of the table wish, which stores the commands.
const commandKindSQL = `CASE WHEN skip THEN 4 WHEN fail THEN 3 WHEN postpone THEN 2 ELSE 1 END`

// A Command is an operator's request about one message, which may be in a lane at that moment. Only the queue's owner
// knows whether it is, so the owner applies the command, between two attempts.
type Command struct {
	Message int64
	Kind    CommandKind
	// Attempts is the message's number of attempts when the command was given. A retry applies only while that is
	// unchanged.
	Attempts int32
	// By is the operator, and Entry is added to the message's history.
	By, Entry string
	// Erases says that the queue does not keep the bodies of messages in the state that the command leads to.
	Erases bool
}

// StoreCommand stores a command, and returns the queue's new revision. A message has at most one command.
//
// It locks the command's row before the queue's, as [ApplyCommand] does, because the other order would deadlock with that.
// The update's condition is always true. Without it, PostgreSQL would run the insert last.
func StoreCommand(ctx context.Context, db *repository.DB, queue record.QueueID, command Command) (revision int64, err error) {
	err = db.Console.QueryRow(ctx, `
		WITH added AS (
			INSERT INTO sluice.wish AS w (queue_id, message_id, skip, fail, attempts, asked_by, entry, erases, postpone)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
			ON CONFLICT (queue_id, message_id) DO UPDATE SET skip = $3, fail = $4, asked_by = $6, entry = $7, erases = $8, postpone = $9
			WHERE (excluded.skip, excluded.fail, excluded.postpone) > (w.skip, w.fail, w.postpone)
			RETURNING 1)
		UPDATE sluice.queue SET`+fragment.NewRevisionIfSQL(`(SELECT count(*) FROM added) >= 0`),
		int32(queue), command.Message, command.Kind == SkipCommand, command.Kind == ErrorCommand,
		command.Attempts, record.ValidText(command.By), command.Entry, command.Erases, command.Kind == PostponeCommand,
	).Scan(&revision, nil)
	return revision, err
}

// PendingCommand returns the kind of a message's command that is not applied yet, or [NoCommand].
func PendingCommand(ctx context.Context, db *repository.DB, queue record.QueueID, id int64) (kind CommandKind, err error) {
	err = db.Console.QueryRow(ctx, `SELECT `+commandKindSQL+` FROM sluice.wish WHERE queue_id = $1 AND message_id = $2`,
		int32(queue), id).Scan(&kind)
	if errors.Is(err, pgx.ErrNoRows) {
		return NoCommand, nil
	}
	return kind, err
}

// CommandContext is what the queue's owner must supply to apply a command.
type CommandContext struct {
	// RetryAt is the due time to give to a retry, so that it runs at once.
	RetryAt time.Time
	// Holds says that an error holds its key. Strict says that an error without a key then holds the whole queue.
	Holds, Strict bool
}

// CommandResult is the effect of a command.
type CommandResult struct {
	Revision int64
	// Kind is [NoCommand] if no waiting message has changed.
	Kind CommandKind
	// Key, Device and Since are the message's, as in [record.Ref] and [record.Progress].
	Key, Device string
	Since       time.Time
}

var (
	// retryNowSQL makes the waiting message $2 due at $3 at the latest, if it has had exactly $4 attempts. It adds the
	// entry $5 to its history.
	retryNowSQL = `
		UPDATE sluice.pending SET due_at = least(due_at, $3), history = history || $5, pace_job = NULL, pace_gap = NULL
		WHERE ctid = ` + fragment.PendingPlaceSQL(`id = $2`) + ` AND due_at IS NOT NULL AND attempts = $4
		RETURNING key, device, since`

	// nameOperatorSQL adds the entry $3 to the history of the errored message $2, and puts the text $4 before its
	// reason.
	nameOperatorSQL = `
		UPDATE sluice.outcome SET history = history || $3, reason = $4 || CASE WHEN reason = '' THEN '' ELSE ' after: ' || reason END
		WHERE state = 'errored' AND queue_id = $1 AND id = $2`
)

// failPendingSQL makes the queued message $2 errored. With $4 it takes any queued message, and otherwise only one
// that waits for a retry. $5 and $6 are Holds and Strict of the [CommandContext].
//
// $3 says that the body will be erased. The reason is then dropped if the history is empty, since only the history
// shows whether the reason quotes the body.
var failPendingSQL = `
	WITH taken AS (
		DELETE FROM sluice.pending WHERE queue_id = $1 AND id = $2 AND NOT delayed AND ($4 OR due_at IS NOT NULL) RETURNING *),
	outcome AS (
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta,
		  body, held_key)
		SELECT id, $1, 'errored', turn + 1, attempts, resends, 0, device, CASE WHEN $3 AND history = '' THEN '' ELSE reason END,
		       history, meta, body, CASE WHEN $5 AND (key <> '' OR $6) THEN key END FROM taken),
	tally AS (` + fragment.TallyEachSQL(`SELECT 'queued', 'errored', size FROM taken`, fragment.ByAttempt) + `)
	SELECT key, device, since FROM taken`

// ApplyCommand applies and deletes the command of a message, which must not be in a lane. A command that no longer
// fits the message's state is deleted without effect.
func ApplyCommand(
	ctx context.Context, db *repository.DB, lease repository.Lease, id int64, owner CommandContext,
) (result CommandResult, err error) {
	err = pgx.BeginFunc(ctx, db.Work, func(tx pgx.Tx) (err error) {
		result, err = applyCommand(ctx, tx, lease.Queue, id, owner)
		if err != nil {
			return err
		}
		reread := []string{}
		if result.Kind != NoCommand {
			reread = append(reread, result.Key)
		}
		if _, err := tx.Exec(ctx, fragment.RereadSQL, int32(lease.Queue), reread); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT `+fragment.FenceSQL, int32(lease.Queue), lease.Epoch).Scan(&result.Revision)
	})
	return result, repository.TranslateError(err)
}

func applyCommand(ctx context.Context, tx pgx.Tx, queue record.QueueID, id int64, owner CommandContext) (result CommandResult, err error) {
	command := Command{Message: id}
	var now time.Time
	err = tx.QueryRow(ctx, `
		DELETE FROM sluice.wish WHERE queue_id = $1 AND message_id = $2
		RETURNING `+commandKindSQL+`, attempts, asked_by, entry, erases, now()`,
		int32(queue), id).Scan(&command.Kind, &command.Attempts, &command.By, &command.Entry, &command.Erases, &now)
	if errors.Is(err, pgx.ErrNoRows) {
		return result, nil
	}
	if err != nil {
		return result, err
	}

	var batch pgx.Batch
	AddPendingRows(&batch, queue, []int64{id})
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return result, err
	}

	var changed pgx.Row
	switch command.Kind {
	case RetryCommand:
		changed = tx.QueryRow(ctx, retryNowSQL, int32(queue), id, owner.RetryAt, command.Attempts, command.Entry)
	case PostponeCommand:
		changed = tx.QueryRow(ctx, postponeSQL, int32(queue), id, now.Add(postponeTime))
	default:
		isError := command.Kind == ErrorCommand
		changed = tx.QueryRow(ctx, failPendingSQL, int32(queue), id, command.Erases, isError, isError && owner.Holds, owner.Strict)
	}
	err = changed.Scan(&result.Key, &result.Device, &result.Since)
	if err == nil {
		result.Kind = command.Kind
	} else if !errors.Is(err, pgx.ErrNoRows) {
		return result, err
	}

	switch {
	case command.Kind == SkipCommand:
		return result, finishSkip(ctx, tx, record.Job{QueueID: queue, CreatedAt: now}, command)
	case result.Kind == ErrorCommand:
		return result, finishError(ctx, tx, queue, command)
	}
	return result, nil
}

// finishSkip shelves the command's message, if it is errored.
func finishSkip(ctx context.Context, tx pgx.Tx, job record.Job, command Command) error {
	job.JobRequest = record.JobRequest{Action: record.Shelve, Entry: command.Entry}
	_, _, err := ApplyAction(ctx, tx, job, []int64{command.Message})
	if err != nil || !command.Erases {
		return err
	}
	return EraseSettled(ctx, tx, job.QueueID, record.Shelved, []int64{command.Message})
}

// finishError adds the operator's name to the error that a command has made. It erases the body first, because erasing
// would also remove the name.
func finishError(ctx context.Context, tx pgx.Tx, queue record.QueueID, command Command) error {
	if command.Erases {
		if err := EraseSettled(ctx, tx, queue, record.Errored, []int64{command.Message}); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, nameOperatorSQL, int32(queue), command.Message, command.Entry, "errored by "+command.By)
	return err
}
