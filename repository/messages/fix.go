package messages

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

const (
	// postponeTime is how long a [PostponeCommand] puts off a message's next attempt.
	postponeTime = 30 * time.Second
	// replaceMargin is how far away the next attempt of a queued message must be, for a fix to replace it.
	// No lane can have such a message. The margin allows for a difference between the clocks.
	replaceMargin = 10 * time.Second
)

// postponeSQL makes the queued message $2 due at $3 at the earliest.
const postponeSQL = `
	UPDATE sluice.pending SET due_at = greatest(due_at, $3) WHERE queue_id = $1 AND NOT delayed AND id = $2
	RETURNING key, device, since`

// A Fix says which message an edited copy replaces.
type Fix struct {
	Original int64
	// By is the operator.
	By string
	// Erases says that the queue does not keep the bodies of shelved messages.
	Erases bool
	// QueuedAt is set by [StoreFix] if the original was still queued. See [record.Progress.QueuedAt].
	QueuedAt *time.Time
}

// closeOriginalSQL shelves the message $2 as replaced, which ends its hold. The message must be errored, shelved and not
// replaced, or queued with its next attempt more than $3 away. Otherwise the statement fails with [repository.ErrStale].
// A queued message counts as errored first, as in a skip, and the statement returns its column since.
var closeOriginalSQL = `
	WITH waiting AS (
		DELETE FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = $2 AND due_at > now() + $3::interval
			AND NOT EXISTS (SELECT FROM sluice.probe WHERE queue_id = $1 AND message_id = $2)
		RETURNING turn, attempts, resends, reason, history, meta, body, size, since),
	failed AS (
		DELETE FROM sluice.outcome WHERE state = ANY ('{errored,shelved}') AND queue_id = $1 AND id = $2 AND replaced_by IS NULL
		RETURNING turn, attempts, resends, reason, history, meta, body, state),
	original AS MATERIALIZED (
		SELECT turn, attempts, resends, reason, history, meta, body, size, 'queued' AS state FROM waiting
		UNION ALL
		SELECT turn, attempts, resends, reason, history, meta, body, 0, state::text FROM failed),
	outcome AS (
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta, body, replaced_by)
		SELECT $2, $1, 'shelved', turn + 1, attempts, resends, 0, '', reason, history, meta, body, 0 FROM original),
	tally AS (` + fragment.TallyEachSQL(`
		SELECT 'queued', 'errored', size FROM waiting
		UNION ALL
		SELECT 'errored', 'shelved', 0 FROM original WHERE state <> 'shelved'`, fragment.ByAttempt) + `)
	SELECT (SELECT since FROM waiting), (SELECT ` + fragment.RefuseStaleSQL + ` WHERE NOT EXISTS (SELECT FROM original))`

// takePositionSQL gives the new message $3 the position of the message $2.
const takePositionSQL = `
	WITH original AS MATERIALIZED (
		SELECT coalesce(fix_position, id) AS fix_position FROM sluice.message WHERE queue_id = $1 AND id = $2),
	message AS (
		UPDATE sluice.message SET fix_position = (SELECT fix_position FROM original) WHERE queue_id = $1 AND id = $3)
	UPDATE sluice.pending SET fix_position = (SELECT fix_position FROM original) WHERE queue_id = $1 AND NOT delayed AND id = $3`

// takePartSQL makes the new message $3 a part of a split in place of the message $2, if that is one. It cuts $2 out of
// its range of parts, so the split counts the fix and not the original.
const takePartSQL = `
	WITH cut AS (
		DELETE FROM sluice.part_range WHERE queue_id = $1 AND last_id >= $2 AND first_id = (
			SELECT first_id FROM sluice.part_range WHERE queue_id = $1 AND first_id <= $2 ORDER BY first_id DESC LIMIT 1)
		RETURNING *)
	INSERT INTO sluice.part_range (first_id, last_id, split_id, queue_id)
	SELECT r.first_id, r.last_id, split_id, $1
	FROM cut, LATERAL (VALUES (cut.first_id, $2 - 1), ($2 + 1, cut.last_id), ($3::bigint, $3)) AS r (first_id, last_id)
	WHERE r.first_id <= r.last_id`

// nameFixSQL records that the message $3 has replaced the message $2. It adds the entry $4 to the history, and puts
// the text $5 before the reason.
const nameFixSQL = `
	UPDATE sluice.outcome SET replaced_by = $3, history = history || $4,
		reason = $5 || CASE WHEN reason = '' THEN '' ELSE ' after: ' || reason END
	WHERE state = 'shelved' AND queue_id = $1 AND id = $2`

// StoreFix stores an edited copy, and closes its original in the same commit. It returns the queue's new revision.
// It fails with [repository.ErrStale] if the original cannot be replaced now, or the copy is stored already.
//
// The copy is normally one message, which takes the original's position. Devices before the queue may have made it
// several messages or none. Those are stored at the end of the queue, as they are after a requeue.
func StoreFix(ctx context.Context, db *repository.DB, fix *Fix, in *Insert) (revision int64, err error) {
	queue := int32(in.Queue)
	err = pgx.BeginFunc(ctx, db.Work, func(tx pgx.Tx) error {
		var originalKey string
		var batch pgx.Batch
		AddLocks(&batch, []*Insert{in})
		batch.Queue(closeOriginalSQL, queue, fix.Original, replaceMargin).
			QueryRow(func(row pgx.Row) error { return row.Scan(&fix.QueuedAt, nil) })
		batch.Queue(`SELECT key FROM sluice.message WHERE queue_id = $1 AND id = $2`, queue, fix.Original).
			QueryRow(func(row pgx.Row) error { return row.Scan(&originalKey) })
		if len(in.Messages) > 0 {
			addInsert(db, &batch, in, insertOptions{mustBeNew: true})
		}
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}

		// Erase before the fix is named, because erasing replaces the reason.
		if fix.Erases {
			if err := EraseSettled(ctx, tx, in.Queue, record.Shelved, []int64{fix.Original}); err != nil {
				return err
			}
		}

		var links pgx.Batch
		keys := []string{originalKey}
		if len(in.Messages) == 1 {
			AddPendingRows(&links, in.Queue, in.Stored.IDs)
			links.Queue(takePositionSQL, queue, fix.Original, in.Stored.IDs[0])
			links.Queue(takePartSQL, queue, fix.Original, in.Stored.IDs[0])
			keys = append(keys, in.Messages[0].Key)
		}
		fix.addName(&links, in)
		links.Queue(fragment.RereadSQL, queue, keys).QueryRow(func(row pgx.Row) error { return row.Scan(&revision, nil) })
		return tx.SendBatch(ctx, &links).Close()
	})
	return revision, repository.TranslateError(err)
}

// addName adds [nameFixSQL] for the stored copy.
func (fix Fix) addName(batch *pgx.Batch, in *Insert) {
	var id int64
	reason := "replaced by an edited copy for which nothing was stored"
	if len(in.Messages) > 0 {
		id = in.Stored.IDs[0]
		reason = fmt.Sprintf("replaced by message %d", id)
	}
	entry := record.Append("", record.OperatorStep(record.Replaced, fix.By, ""))
	batch.Queue(nameFixSQL, int32(in.Queue), fix.Original, id, entry, reason)
}
