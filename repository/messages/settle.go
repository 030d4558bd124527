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

// A Settlement is the result of one attempt of a queued message. Its Progress is what the message has from now on.
// To settle an attempt is to store this result. The message may still wait afterwards.
type Settlement struct {
	Ref record.Ref
	record.Progress
	// Relabels says that the stored message gets the key and the rule of Ref, and these Fields.
	Relabels bool
	Fields   map[string]string
	// Probe is set if the attempt was a probe.
	Probe *Probe
}

// settleSQL and settleUniformSQL both start with settleHead and end with settleTail. Between those are the remaining
// columns of the table outcome.
//
// Each statement deletes the messages from pending, adds a row to the counter table tally, and inserts an outcome for
// each message that no longer waits. It fails unless the lease is current and every message was found at its version.
//
// The column turn stores [record.Message.Version], and resends stores [record.Progress.Requeues].
// OFFSET 0 and ctid make PostgreSQL use the index for each range of ids, whatever the table's statistics say.
//
//   - $1, $2: the lease's queue and epoch
//   - $3, $4, $5: the first ids, last ids and versions of the messages' [idRanges]
//   - $6: the number of messages
//   - $7 to $12: the changes to the counts
//   - $13, $14: the ids and histories of the messages that get an outcome
const (
	settleHead = `
	WITH deleted AS (
		DELETE FROM sluice.pending WHERE ctid = ANY (ARRAY(
			SELECT p.ctid FROM unnest($3::bigint[], $4::bigint[], $5::int[]) AS u (first, last, turn), LATERAL (
				SELECT ctid FROM sluice.pending
				WHERE queue_id = $1 AND NOT delayed AND id BETWEEN u.first AND u.last AND turn = u.turn OFFSET 0) p))
		RETURNING 1),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, delayed, processed, filtered, errored, bytes) VALUES ($1, $7, $8, $9, $10, $11, $12)),
	outcome AS (
		INSERT INTO sluice.outcome (queue_id, id, history, turn, state, attempts, resends, full_size, device, reason, held_key, meta, body)
		SELECT $1, unnest($13::bigint[]), unnest($14::text[]), `
	settleTail = `)
	SELECT ` + fragment.FenceSQL + `, CASE WHEN (SELECT count(*) FROM deleted) <> $6 THEN ` + fragment.RefuseStaleSQL + ` END`
)

// settleSQL is the general form. $15 to $24 are arrays, with the columns of outcome from turn to body.
const settleSQL = settleHead + `unnest($15::int[]), unnest($16::text[])::sluice.state,
	unnest($17::int[]), unnest($18::int[]), unnest($19::int[]),
	unnest($20::text[]), unnest($21::text[]), unnest($22::text[]), nullif(unnest($23::text[]), ''), unnest($24::bytea[])` + settleTail

// settleUniformSQL is for outcomes that differ only in their histories, which is the usual case. $15 to $20 are single
// values: the version, state, attempts, requeues, device and reason.
const settleUniformSQL = settleHead + `$15, $16, $17, $18, 0, $19, $20, NULL, NULL, NULL` + settleTail

// settleOneSQL is settleSQL for a single message that gets an outcome. A queue in strict order usually settles one
// attempt at a time. The array form is 10% slower for that.
//
//   - $1, $2: the lease's queue and epoch
//   - $3, $4: the message's id and version
//   - $5 to $14: the columns of outcome, from state to body
//   - $15 to $18: the changes to the counts
const settleOneSQL = `
	WITH deleted AS (
		DELETE FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = $3 AND turn = $4 RETURNING 1),
	outcome AS (
		INSERT INTO sluice.outcome (queue_id, id, turn, state, attempts, resends, full_size, device, reason, history, held_key, meta, body)
		VALUES ($1, $3, $4 + 1, $5, $6, $7, $8, $9, $10, $11, $12, nullif($13, ''), $14)),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, processed, filtered, errored, bytes)
		VALUES ($1, -1, $15, $16, $17, $18))
	SELECT ` + fragment.FenceSQL + `, CASE WHEN NOT EXISTS (SELECT FROM deleted) THEN ` + fragment.RefuseStaleSQL + ` END`

// putBackSQL inserts the next row in pending for each message of the queue $1 that still waits after its attempt. $2
// to $24 are arrays, with the columns from id to pace_gap.
const putBackSQL = `
	INSERT INTO sluice.pending (queue_id, tried_at, id, turn, size, key, delayed, woken, due_at,
		attempts, resends, failures, cancels, device, reason, history, meta, body, since, meta_size, order_rule, doubt,
		fix_position, pace_job, pace_gap, woke_at)
	SELECT $1, now(), unnest($2::bigint[]), unnest($3::int[]), unnest($4::int[]), unnest($5::text[]), unnest($6::bool[]),
	       unnest($7::bool[]), unnest($8::timestamptz[]), unnest($9::int[]), unnest($10::int[]), unnest($11::int[]),
	       unnest($12::int[]), unnest($13::text[]), unnest($14::text[]), unnest($15::text[]),
	       nullif(unnest($16::text[]), ''), unnest($17::bytea[]), unnest($18::timestamptz[]), unnest($19::int[]), unnest($20::int[]),
	       nullif(unnest($21::text[]), ''),
	       nullif(unnest($22::bigint[]), 0), nullif(unnest($23::bigint[]), 0), nullif(unnest($24::bigint[]), 0),
	       unnest($25::timestamptz[])`

// Settle stores the settlements and their successors, in one commit and one round trip. It returns the queue's
// revision. It fails with [repository.ErrNotOwner] if the lease has ended.
//
// After any error other than those defined in [repository], the commit may have succeeded. It is safe to call
// Settle again. If the commit did succeed, the call fails with [repository.ErrStale], and [Unsettled] reports which
// settlements are left.
func Settle(
	ctx context.Context, db *repository.DB, lease repository.Lease, settlements []*Settlement, successors ...*Insert,
) (revision int64, err error) {
	var batch pgx.Batch
	AddLocks(&batch, successors)
	addSettle(&batch, lease, settlements).QueryRow(func(row pgx.Row) error { return row.Scan(&revision, nil) })
	addPutBack(&batch, lease.Queue, settlements)
	var erased, restricted []int64
	for _, s := range settlements {
		if s.ErasesBody {
			erased = append(erased, s.Ref.ID)
		}
		if s.Relabels {
			AddRelabel(&batch, lease.Queue, s.Ref, s.Fields)
		}
		if s.Probe != nil {
			addProbeOutcome(&batch, lease.Queue, s.Probe)
		}
		if s.Split != nil {
			addEmptySplit(&batch, s.Split)
		}
		if s.FinalRestricted {
			restricted = append(restricted, s.Ref.ID)
		}
	}
	if restricted != nil {
		batch.Queue(RestrictFinalSQL, int32(lease.Queue), restricted)
	}
	if erased != nil {
		batch.Queue(EraseSQL, int32(lease.Queue), erased)
	}
	for _, in := range successors {
		AddInsert(db, &batch, in)
	}
	err = db.Send(ctx, &batch)
	return revision, repository.TranslateError(err)
}

// RestrictFinalSQL marks the messages $2 of the queue $1 as restricted in their final form.
const RestrictFinalSQL = `
	UPDATE sluice.message SET final_restricted = true WHERE ctid = ANY (ARRAY(
		SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = u.id AND NOT restricted AND NOT final_restricted)
		FROM unnest($2::bigint[]) AS u (id)))`

// addSettle adds the cheapest statement that can store the settlements.
func addSettle(batch *pgx.Batch, lease repository.Lease, all []*Settlement) *pgx.QueuedQuery {
	var change record.Counts
	inFinalState := make([]*Settlement, 0, len(all))
	for _, s := range all {
		change.Add(record.Queued, -1, s.Ref.Size)
		change.Add(s.State, 1, s.Ref.Size)
		if !s.State.Waits() {
			inFinalState = append(inFinalState, s)
		}
	}
	if len(all) == 1 && len(inFinalState) == 1 {
		s := all[0]
		return batch.Queue(settleOneSQL, int32(lease.Queue), lease.Epoch, s.Ref.ID, s.Ref.Version, string(s.State),
			s.Attempts, s.Requeues, s.FullSize, s.Device, record.ValidText(s.Reason), s.History, s.heldKey(), s.FinalMeta, s.FinalBody,
			change.Processed, change.Filtered, change.Errored, change.Bytes)
	}
	ranges := rangesOf(pg.Column(all, func(s *Settlement) idVersion { return idVersion{s.Ref.ID, s.Ref.Version} }))
	args := []any{int32(lease.Queue), lease.Epoch, ranges.first, ranges.last, ranges.version, len(all),
		change.Queued, change.Delayed, change.Processed, change.Filtered, change.Errored, change.Bytes,
		pg.Column(inFinalState, func(s *Settlement) int64 { return s.Ref.ID }),
		pg.Column(inFinalState, func(s *Settlement) string { return s.History })}
	if canUseUniformSQL(inFinalState) {
		s := inFinalState[0]
		args = append(args, s.Ref.Version+1, string(s.State), s.Attempts, s.Requeues, s.Device, record.ValidText(s.Reason))
		return batch.Queue(settleUniformSQL, args...)
	}
	return batch.Queue(settleSQL, append(args,
		pg.Column(inFinalState, func(s *Settlement) int32 { return s.Ref.Version + 1 }),
		pg.Column(inFinalState, func(s *Settlement) string { return string(s.State) }),
		pg.Column(inFinalState, func(s *Settlement) int32 { return s.Attempts }),
		pg.Column(inFinalState, func(s *Settlement) int32 { return s.Requeues }),
		pg.Column(inFinalState, func(s *Settlement) int32 { return s.FullSize }),
		pg.Column(inFinalState, func(s *Settlement) string { return s.Device }),
		pg.Column(inFinalState, func(s *Settlement) string { return record.ValidText(s.Reason) }),
		pg.Column(inFinalState, (*Settlement).heldKey),
		pg.Column(inFinalState, func(s *Settlement) string { return s.FinalMeta }),
		pg.Column(inFinalState, func(s *Settlement) []byte { return s.FinalBody }))...)
}

// canUseUniformSQL reports whether [settleUniformSQL] can store the outcomes. There must be at least one. They must be
// equal except for their histories, and none may need a column that the statement leaves empty.
func canUseUniformSQL(all []*Settlement) bool {
	if len(all) == 0 {
		return false
	}
	first := all[0]
	for _, s := range all {
		needsMoreColumns := s.HoldsKey || s.FinalMeta != "" || s.FinalBody != nil || s.FullSize != 0
		sameCounters := s.Ref.Version == first.Ref.Version && s.Attempts == first.Attempts && s.Requeues == first.Requeues
		sameResult := s.State == first.State && s.Device == first.Device && s.Reason == first.Reason
		if needsMoreColumns || !sameCounters || !sameResult {
			return false
		}
	}
	return true
}

// heldKey returns the column outcome.held_key, which is null unless the message holds its key.
func (s *Settlement) heldKey() *string {
	if !s.HoldsKey {
		return nil
	}
	return &s.Ref.Key
}

// addPutBack adds [putBackSQL], if any of the messages still waits.
func addPutBack(batch *pgx.Batch, queue record.QueueID, all []*Settlement) {
	var rows []*Settlement
	for _, s := range all {
		if s.State.Waits() {
			rows = append(rows, s)
		}
	}
	if rows == nil {
		return
	}
	batch.Queue(putBackSQL, int32(queue),
		pg.Column(rows, func(s *Settlement) int64 { return s.Ref.ID }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Ref.Version + 1 }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Ref.Size }),
		pg.Column(rows, func(s *Settlement) string { return s.Ref.Key }),
		pg.Column(rows, func(s *Settlement) bool { return s.State == record.Delayed }),
		pg.Column(rows, func(s *Settlement) bool { return s.WasDelayed }),
		pg.Column(rows, func(s *Settlement) *time.Time { return pg.NullTime(s.DueAt) }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Attempts }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Requeues }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Failures }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Cancels }),
		pg.Column(rows, func(s *Settlement) string { return s.Device }),
		pg.Column(rows, func(s *Settlement) string { return record.ValidText(s.Reason) }),
		pg.Column(rows, func(s *Settlement) string { return s.History }),
		pg.Column(rows, func(s *Settlement) string { return s.FinalMeta }),
		pg.Column(rows, func(s *Settlement) []byte { return s.FinalBody }),
		pg.Column(rows, func(s *Settlement) time.Time { return s.QueuedAt }),
		pg.Column(rows, func(s *Settlement) int32 { return s.Ref.MetaSize }),
		pg.Column(rows, func(s *Settlement) int32 { return int32(s.Ref.OrderRule) }),
		pg.Column(rows, func(s *Settlement) string { return s.Doubt.Encode() }),
		pg.Column(rows, func(s *Settlement) int64 { return s.Ref.FixPosition }),
		pg.Column(rows, func(s *Settlement) int64 { return s.Ref.Pace.Job }),
		pg.Column(rows, func(s *Settlement) int64 { return int64(s.Ref.Pace.Gap) }),
		pg.Column(rows, func(s *Settlement) *time.Time { return pg.NullTime(s.WokeAt) }))
}

// Unsettled reports for each settlement whether it is not stored yet, that is, whether its message is still queued at
// the same version.
func Unsettled(ctx context.Context, db *repository.DB, queue record.QueueID, all []*Settlement) (unsettled []bool, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT ARRAY(
			SELECT u.turn IS NOT DISTINCT FROM (SELECT turn FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = u.id)
			FROM unnest($2::bigint[], $3::int[]) AS u (id, turn))`, int32(queue),
		pg.Column(all, func(s *Settlement) int64 { return s.Ref.ID }),
		pg.Column(all, func(s *Settlement) int32 { return s.Ref.Version }),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&unsettled) })
	err = db.Send(ctx, &batch)
	return unsettled, err
}
