package messages

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// An Insert is the messages that one commit adds to one queue, in order.
type Insert struct {
	Queue    record.QueueID
	Messages []*record.Message
	// Quota and ServerQuota limit the backlog of the queue and of all queues. A commit that would exceed one fails
	// with a [repository.FullError].
	Quota, ServerQuota record.Quota
	// AllowIfEmpty lets the messages exceed a quota if its backlog is empty. Otherwise they could never be stored.
	AllowIfEmpty bool
	// Stored is filled in by the commit.
	Stored InsertResult
}

// InsertResult is the result of an [Insert].
type InsertResult struct {
	// IDs has an id for each message. A duplicate gets the id of the copy that was stored before.
	IDs []int64
	// IsNew says for each message whether this commit stored it. It is false for a duplicate.
	IsNew []bool
	// PreviousID is the queue's highest id before this commit. A reader that has reached it has missed no message
	// before these.
	PreviousID int64
	// Revision is the queue's revision: see [ControlState].
	Revision int64
}

// Store stores an insert in one commit, and fills in its Stored field. It skips each message whose source id the queue
// already knows.
//
// If successors are given, in must have exactly one message, which is their parent. This is for synchronous mode.
// Store then fails with [repository.ErrStale] if that message is already stored.
//
// After any error other than those defined in [repository], the commit may have succeeded.
func Store(ctx context.Context, db *repository.DB, in *Insert, successors ...*Insert) error {
	if len(successors) == 0 && isBulk(in) {
		err := storeBulk(ctx, db, in)
		return waitForStandbyIfDuplicate(ctx, db, in, repository.TranslateError(err))
	}
	var batch pgx.Batch
	AddLocks(&batch, append([]*Insert{in}, successors...))
	addInsert(db, &batch, in, insertOptions{mustBeNew: len(successors) > 0})
	for _, next := range successors {
		addInsert(db, &batch, next, insertOptions{parentQueue: in.Queue})
	}
	err := db.Send(ctx, &batch)
	return waitForStandbyIfDuplicate(ctx, db, in, repository.TranslateError(err))
}

// AddLocks adds the statements that take the locks for the inserts: the lock of the server's quota if one applies, and
// the advisory lock for inserts into each queue. They must come before any other lock in the transaction. Every caller
// takes them in the same order, which prevents deadlocks.
func AddLocks(batch *pgx.Batch, inserts []*Insert) {
	if slices.ContainsFunc(inserts, func(in *Insert) bool { return in.ServerQuota.Applies() }) {
		batch.Queue(`SELECT pg_advisory_xact_lock($1, 0)`, fragment.LockServerQuota)
	}
	queues := pg.Column(inserts, func(in *Insert) int32 { return int32(in.Queue) })
	slices.Sort(queues)
	for _, queue := range queues {
		batch.Queue(`SELECT pg_advisory_xact_lock($1, $2)`, fragment.LockIntake, queue)
	}
}

// AddInsert adds the statements that store an insert. The batch must already have [AddLocks] for it.
func AddInsert(db *repository.DB, batch *pgx.Batch, in *Insert) {
	addInsert(db, batch, in, insertOptions{})
}

// insertOptions are for a commit that stores a message together with its successors.
type insertOptions struct {
	// If parentQueue is not 0, the newest message of that queue becomes the parent of the messages.
	// This is for a parent that the same batch stores, whose id is not known yet.
	parentQueue record.QueueID
	// mustBeNew makes the batch fail with [repository.ErrStale] if the first message is already stored.
	mustBeNew bool
}

// addInsert is [AddInsert] with options.
func addInsert(db *repository.DB, batch *pgx.Batch, in *Insert, options insertOptions) {
	rows, positions := distinct(in.Messages)
	addChecks(batch, in, rows)
	var heldKeys []string
	for _, m := range rows {
		if m.HoldsKey {
			heldKeys = append(heldKeys, m.Key)
		}
	}
	if heldKeys != nil {
		// The owner must learn that these keys are now held by errored messages.
		batch.Queue(fragment.RereadSQL, int32(in.Queue), heldKeys)
	}
	s := newInsertStatement(in.Queue, db.NodeID, rows)
	s.writeIDs()
	s.writeMessages(options.parentQueue)
	s.writePieces()
	s.writeDedupKeys()
	s.writeFields()
	s.writeProgress()
	s.writeSplits()
	sql := s.finish(options.mustBeNew)
	batch.Queue(sql, s.args...).QueryRow(func(row pgx.Row) error {
		var ids []int64
		if err := row.Scan(&ids, &in.Stored.PreviousID, &in.Stored.Revision, nil, nil); err != nil {
			return err
		}
		in.setResult(rows, positions, ids)
		return nil
	})
}

// addChecks adds the statements that fail the batch if a dedup key is taken or a quota would be exceeded.
func addChecks(batch *pgx.Batch, in *Insert, rows []*record.Message) {
	addDedupCheck(batch, in.Queue, rows)
	addQuotaCheck(batch, in, rows)
}

// setResult records each message's id, and whether it is new. rows and positions come from [distinct], and ids has an
// id for each row. A negative id is the negated id of an earlier copy.
func (in *Insert) setResult(rows []*record.Message, positions []int, ids []int64) {
	stored := &in.Stored
	stored.IDs = make([]int64, len(positions))
	stored.IsNew = make([]bool, len(positions))
	for i, position := range positions {
		id := ids[position]
		inserted := id > 0
		if !inserted {
			id = -id
		}
		firstInBatch := rows[position] == in.Messages[i]
		stored.IDs[i] = id
		stored.IsNew[i] = inserted && firstInBatch
	}
}

// scopeOf returns the value of known_id.source under which the message's source id is remembered.
func scopeOf(m *record.Message) string { return idScope(m.Sender, m.Origin) }

// metaToStore returns the metadata for the table message. If the body is erased, it follows the rule of [EraseSQL].
func metaToStore(m *record.Message) string {
	if m.ErasesBody && !m.RunsPreQueue {
		return "{}"
	}
	return m.Meta
}

// bodyToStore returns the body for the table message, or nil if it is not to be kept.
func bodyToStore(m *record.Message) []byte {
	if m.ErasesBody {
		return nil
	}
	return m.Body
}

// distinct removes each message that repeats the source id of an earlier one. all[i] is represented by
// rows[positions[i]].
func distinct(all []*record.Message) (rows []*record.Message, positions []int) {
	type identity struct{ source, id string }
	seen := make(map[identity]int, len(all))
	rows = make([]*record.Message, 0, len(all))
	positions = make([]int, len(all))
	for i, m := range all {
		key := identity{scopeOf(m), m.SourceID}
		position, known := seen[key]
		if !known || m.SourceID == "" {
			position = len(rows)
			seen[key] = position
			rows = append(rows, m)
		}
		positions[i] = position
	}
	return rows, positions
}

// encodeFields returns the column message.fields: a JSON object, or "" if there are no fields.
func encodeFields(fields map[string]string) string {
	if len(fields) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(fields) // a map of strings always encodes
	return string(encoded)
}

// waitForStandbyIfDuplicate waits until any synchronous standby has the earlier copies of the duplicates that a
// store has found. storeErr is the error of that store. It is returned, unless the wait fails.
//
// An earlier commit may exist on the primary but not yet on the standby, if its wait for the standby was cancelled.
// A retry finds only duplicates and writes nothing, so PostgreSQL does not wait for the standby. The source could then
// acknowledge a message that a failover would lose. A commit that writes waits until the standby has all earlier
// commits. So this function inserts a row of zeros in the counter table, tally.
func waitForStandbyIfDuplicate(ctx context.Context, db *repository.DB, in *Insert, storeErr error) error {
	allKnown := errors.Is(storeErr, repository.ErrStale)
	someKnown := storeErr == nil && slices.Contains(in.Stored.IsNew, false)
	if !allKnown && !someKnown {
		return storeErr
	}
	var batch pgx.Batch
	const nothing = `SELECT '', '', 0, 0 WHERE current_setting('synchronous_standby_names') <> ''`
	batch.Queue(fragment.TallySQL(nothing, fragment.ByAttempt), int32(in.Queue))
	if err := db.Send(ctx, &batch); err != nil {
		return err
	}
	return storeErr
}
