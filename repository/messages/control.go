package messages

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// ControlState is the stored state of a queue that tells its owner what may run: pauses, holds and commands.
type ControlState struct {
	// Revision rises with each change that the owner must know about.
	Revision int64
	// Paused says that the queue is paused, or that its channel is stopped.
	Paused bool
	// Commands are the ids of the messages that have a [Command].
	Commands []int64
	// Reread lists the keys whose messages the owner must read again from the start. The empty key means all keys.
	Reread []string
	// HasHolds and HasPausedKeys say whether any errored message holds a key, and whether any key is paused.
	HasHolds, HasPausedKeys bool
	// FirstHold is the position of the first errored message that holds its key, if it was asked for.
	FirstHold int64
	// FirstRule is the rule that [record.FirstRule] means in this queue.
	FirstRule record.OrderRule
	// LastThrottledStart is the latest time at which a throttled message may have started, or zero. See [ExtendThrottle].
	LastThrottledStart time.Time
	// NextDue is when the first delayed message is due, or zero.
	NextDue time.Time
}

// nextDueSQL gives the time when the first delayed message of the queue $1 is due.
const nextDueSQL = `(SELECT due_at FROM sluice.pending WHERE queue_id = $1 AND delayed ORDER BY due_at LIMIT 1)`

// ReadControl reads a queue's control. It fails with [repository.ErrNotOwner] if the lease has ended.
//
// appliedRevision is the last revision that the owner has acted on. If that is still the queue's revision, the list of
// keys to read again is cleared first. firstHold asks for [ControlState.FirstHold].
func ReadControl(
	ctx context.Context, db *repository.DB, lease repository.Lease, appliedRevision int64, firstHold bool,
) (c ControlState, err error) {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET reread = '{}' WHERE id = $1 AND epoch = $2 AND revision = $3 AND reread <> '{}'`,
		int32(lease.Queue), lease.Epoch, appliedRevision)
	batch.Queue(`
		SELECT epoch, revision, paused_at IS NOT NULL OR `+fragment.StoppedChannelSQL+`, reread,
		       ARRAY(SELECT message_id FROM sluice.wish WHERE queue_id = $1),
		       (SELECT held_key FROM sluice.outcome WHERE queue_id = $1 AND held_key IS NOT NULL ORDER BY held_key LIMIT 1) IS NOT NULL,
		       EXISTS (SELECT FROM sluice.paused_key WHERE queue_id = $1),
		       `+nextDueSQL+`, paced_at, first_order_rule,
		       CASE WHEN $2 THEN `+fragment.FirstHoldSQL+` ELSE 0 END
		FROM sluice.queue q WHERE id = $1`, int32(lease.Queue), firstHold,
	).QueryRow(func(row pgx.Row) error {
		var epoch int64
		var due, throttledStart *time.Time
		err := row.Scan(&epoch, &c.Revision, &c.Paused, &c.Reread, &c.Commands, &c.HasHolds, &c.HasPausedKeys,
			&due, &throttledStart, &c.FirstRule, &c.FirstHold)
		if err != nil {
			return err
		}
		c.NextDue = pg.TimeOrZero(due)
		c.LastThrottledStart = pg.TimeOrZero(throttledStart)
		if epoch != lease.Epoch {
			return repository.ErrNotOwner
		}
		return nil
	})
	err = db.Send(ctx, &batch)
	return c, err
}

// ReleaseAllHolds releases every key that an error holds. It is for a queue that no longer has on_error: hold.
func ReleaseAllHolds(ctx context.Context, db *repository.DB, queue record.QueueID) error {
	const onlyEmptyKey = false
	return releaseHolds(ctx, db, queue, onlyEmptyKey)
}

// ReleaseKeylessHolds releases the holds of errors without a key. It is for a queue that is no longer in strict order.
func ReleaseKeylessHolds(ctx context.Context, db *repository.DB, queue record.QueueID) error {
	const onlyEmptyKey = true
	return releaseHolds(ctx, db, queue, onlyEmptyKey)
}

func releaseHolds(ctx context.Context, db *repository.DB, queue record.QueueID, onlyEmptyKey bool) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.outcome SET held_key = NULL WHERE queue_id = $1 AND held_key IS NOT NULL AND (held_key = '' OR NOT $2)`,
		int32(queue), onlyEmptyKey)
	return db.Send(ctx, &batch)
}

// CapDelays shortens delays, so that no message is due later than longest after it was received or requeued. It is for
// delays that began before the queue had that limit.
func CapDelays(ctx context.Context, db *repository.DB, queue record.QueueID, longest time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.pending SET due_at = since + $2::interval WHERE queue_id = $1 AND delayed AND due_at > since + $2::interval`,
		int32(queue), longest)
	return db.Send(ctx, &batch)
}

// ExtendThrottle records that throttled messages may start up to the time until. The owner must call it again before it starts
// one later than that, so the next owner knows how long to wait.
func ExtendThrottle(ctx context.Context, db *repository.DB, queue record.QueueID, until time.Time) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET paced_at = greatest(paced_at, $2) WHERE id = $1`, int32(queue), until)
	return db.Send(ctx, &batch)
}
