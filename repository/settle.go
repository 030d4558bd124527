package repository

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Lease is the right to dispatch a queue, until its epoch moves on.
type Lease struct {
	Queue QueueID
	Epoch int64
}

// A Settlement is the end of one try of a queued message.
type Settlement struct {
	Ref Ref
	Progress
	// Relabels says that the message is to have the key and rule of Ref from now on, and these fields.
	Relabels bool
	Fields   map[string]string
	// Probe is set if the try was a probe's send.
	Probe *Probe
}

// fenceSQL holds the queue's row against a change of owner until the commit,
// and gives its revision. It takes the lease as $1 and $2.
const fenceSQL = `coalesce(
	(SELECT revision FROM sluice.queue WHERE id = $1 AND epoch = $2 FOR SHARE),
	sluice.refuse('` + codeNotOwner + `', 'the queue has another owner'))`

const refuseStale = `sluice.refuse('` + codeStale + `', 'a message was settled already')`

// A settle begins with settleHead, which takes the [runs] $3 to $5 out of pending
// and counts the change, and ends with settleTail, which sees that they were all $6 messages.
const (
	settleHead = `
	WITH taken AS (
		DELETE FROM sluice.pending WHERE ctid = ANY (ARRAY(
			SELECT p.ctid FROM unnest($3::bigint[], $4::bigint[], $5::int[]) AS u (first, last, turn), LATERAL (
				SELECT ctid FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id BETWEEN u.first AND u.last AND turn = u.turn OFFSET 0) p))
		RETURNING 1),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, delayed, processed, filtered, errored, bytes) VALUES ($1, $7, $8, $9, $10, $11, $12)),
	outcome AS (
		INSERT INTO sluice.outcome (queue_id, id, history, turn, state, attempts, resends, full_size, device, reason, held_key, meta, body)
		SELECT $1, unnest($13::bigint[]), unnest($14::text[]), `
	settleTail = `)
	SELECT ` + fenceSQL + `, CASE WHEN (SELECT count(*) FROM taken) <> $6 THEN ` + refuseStale + ` END`
)

// settleSQL records any messages that end.
const settleSQL = settleHead + `unnest($15::int[]), unnest($16::text[])::sluice.state, unnest($17::int[]), unnest($18::int[]), unnest($19::int[]),
	unnest($20::text[]), unnest($21::text[]), unnest($22::text[]), nullif(unnest($23::text[]), ''), unnest($24::bytea[])` + settleTail

// settleAlikeSQL is for messages that differ only in their histories.
const settleAlikeSQL = settleHead + `$15, $16, $17, $18, 0, $19, $20, NULL, NULL, NULL` + settleTail

// settleOneSQL is settleSQL for a single message that ends. A queue in strict
// order runs nothing else, and arrays would cost it a tenth of its rate.
const settleOneSQL = `
	WITH taken AS (
		DELETE FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = $3 AND turn = $4 RETURNING 1),
	outcome AS (
		INSERT INTO sluice.outcome (queue_id, id, turn, state, attempts, resends, full_size, device, reason, history, held_key, meta, body)
		VALUES ($1, $3, $4 + 1, $5, $6, $7, $8, $9, $10, $11, $12, nullif($13, ''), $14)),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, processed, filtered, errored, bytes)
		VALUES ($1, -1, $15, $16, $17, $18))
	SELECT ` + fenceSQL + `, CASE WHEN NOT EXISTS (SELECT FROM taken) THEN ` + refuseStale + ` END`

const putBackSQL = `
	INSERT INTO sluice.pending (queue_id, tried_at, id, turn, size, key, delayed, woken, due_at,
		attempts, resends, failures, cancels, device, reason, history, meta, body, since, meta_size, order_rule, doubt)
	SELECT $1, now(), unnest($2::bigint[]), unnest($3::int[]), unnest($4::int[]), unnest($5::text[]), unnest($6::bool[]),
	       unnest($7::bool[]), unnest($8::timestamptz[]), unnest($9::int[]), unnest($10::int[]), unnest($11::int[]),
	       unnest($12::int[]), unnest($13::text[]), unnest($14::text[]), unnest($15::text[]),
	       nullif(unnest($16::text[]), ''), unnest($17::bytea[]), unnest($18::timestamptz[]), unnest($19::int[]), unnest($20::int[]),
	       nullif(unnest($21::text[]), '')`

// Settle records the settlements and stores their successors, in one commit
// and one round trip, and returns the queue's revision. After an error that
// this package does not name, the commit may have landed. Sending it again is
// safe: it then fails with [ErrStale], and [DB.Unsettled] tells what is left.
func (db *DB) Settle(ctx context.Context, lease Lease, settlements []*Settlement, successors ...*Intake) (revision int64, err error) {
	var batch pgx.Batch
	queueLocks(&batch, successors)
	queueSettle(&batch, lease, settlements).QueryRow(func(row pgx.Row) error { return row.Scan(&revision, nil) })
	queuePutBack(&batch, lease.Queue, settlements)
	var erased, restricted []int64
	for _, s := range settlements {
		if s.Erases {
			erased = append(erased, s.Ref.ID)
		}
		if s.Relabels {
			queueRelabel(&batch, lease.Queue, s.Ref, s.Fields)
		}
		if s.Probe != nil {
			queueProbeOutcome(&batch, lease.Queue, s.Probe)
		}
		if s.FinalRestricted {
			restricted = append(restricted, s.Ref.ID)
		}
	}
	if restricted != nil {
		batch.Queue(restrictFinalSQL, int32(lease.Queue), restricted)
	}
	if erased != nil {
		batch.Queue(eraseSQL, int32(lease.Queue), erased)
	}
	for _, in := range successors {
		db.queueStore(&batch, in, 0, false)
	}
	err = refusal(db.send(ctx, &batch))
	return revision, err
}

// restrictFinalSQL marks the messages $2 of the queue $1 as restricted in their final form.
const restrictFinalSQL = `
	UPDATE sluice.message SET final_restricted = true WHERE ctid = ANY (ARRAY(
		SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = u.id AND NOT restricted AND NOT final_restricted)
		FROM unnest($2::bigint[]) AS u (id)))`

// eraseSQL erases the bodies of the messages $2 of the queue $1. Their metadata stays
// only if it came from a source, since a device may have copied the body into any other.
const eraseSQL = `
	WITH message AS (
		UPDATE sluice.message SET body = NULL, meta = CASE WHEN ahead THEN meta ELSE '{}' END WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = u.id) FROM unnest($2::bigint[]) AS u (id)))
		RETURNING id)` + dropPiecesSQL

func queueSettle(batch *pgx.Batch, lease Lease, all []*Settlement) *pgx.QueuedQuery {
	var change Counts
	ended := make([]*Settlement, 0, len(all))
	for _, s := range all {
		change.add(Queued, -1, s.Ref.Size)
		change.add(s.State, 1, s.Ref.Size)
		if !s.State.Waits() {
			ended = append(ended, s)
		}
	}
	if len(all) == 1 && len(ended) == 1 {
		s := all[0]
		return batch.Queue(settleOneSQL, int32(lease.Queue), lease.Epoch, s.Ref.ID, s.Ref.Turn, string(s.State),
			s.Attempts, s.Resends, s.FullSize, s.Device, text(s.Reason), s.History, s.heldKey(), s.Meta, s.Body,
			change.Processed, change.Filtered, change.Errored, change.Bytes)
	}
	taken := runsOf(column(all, func(s *Settlement) turnOf { return turnOf{s.Ref.ID, s.Ref.Turn} }))
	args := []any{int32(lease.Queue), lease.Epoch, taken.first, taken.last, taken.turn, len(all),
		change.Queued, change.Delayed, change.Processed, change.Filtered, change.Errored, change.Bytes,
		column(ended, func(s *Settlement) int64 { return s.Ref.ID }),
		column(ended, func(s *Settlement) string { return s.History })}
	if len(ended) > 0 && !slices.ContainsFunc(ended, ended[0].differs) {
		s := ended[0]
		return batch.Queue(settleAlikeSQL, append(args, s.Ref.Turn+1, string(s.State), s.Attempts, s.Resends, s.Device, text(s.Reason))...)
	}
	return batch.Queue(settleSQL, append(args,
		column(ended, func(s *Settlement) int32 { return s.Ref.Turn + 1 }),
		column(ended, func(s *Settlement) string { return string(s.State) }),
		column(ended, func(s *Settlement) int32 { return s.Attempts }),
		column(ended, func(s *Settlement) int32 { return s.Resends }),
		column(ended, func(s *Settlement) int32 { return s.FullSize }),
		column(ended, func(s *Settlement) string { return s.Device }),
		column(ended, func(s *Settlement) string { return text(s.Reason) }),
		column(ended, (*Settlement).heldKey),
		column(ended, func(s *Settlement) string { return s.Meta }),
		column(ended, func(s *Settlement) []byte { return s.Body }))...)
}

// differs reports whether [settleAlikeSQL] cannot record other with the values of s.
func (s *Settlement) differs(other *Settlement) bool {
	return other.Holds || other.Meta != "" || other.Body != nil || other.FullSize != 0 || other.Ref.Turn != s.Ref.Turn ||
		other.State != s.State || other.Attempts != s.Attempts || other.Resends != s.Resends || other.Device != s.Device || other.Reason != s.Reason
}

func (s *Settlement) heldKey() *string {
	if !s.Holds {
		return nil
	}
	return &s.Ref.Key
}

// queuePutBack gives the messages that still wait their next row in pending.
func queuePutBack(batch *pgx.Batch, queue QueueID, all []*Settlement) {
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
		column(rows, func(s *Settlement) int64 { return s.Ref.ID }),
		column(rows, func(s *Settlement) int32 { return s.Ref.Turn + 1 }),
		column(rows, func(s *Settlement) int32 { return s.Ref.Size }),
		column(rows, func(s *Settlement) string { return s.Ref.Key }),
		column(rows, func(s *Settlement) bool { return s.State == Delayed }),
		column(rows, func(s *Settlement) bool { return s.Woken }),
		column(rows, func(s *Settlement) *time.Time { return nullTime(s.DueAt) }),
		column(rows, func(s *Settlement) int32 { return s.Attempts }),
		column(rows, func(s *Settlement) int32 { return s.Resends }),
		column(rows, func(s *Settlement) int32 { return s.Failures }),
		column(rows, func(s *Settlement) int32 { return s.Cancels }),
		column(rows, func(s *Settlement) string { return s.Device }),
		column(rows, func(s *Settlement) string { return text(s.Reason) }),
		column(rows, func(s *Settlement) string { return s.History }),
		column(rows, func(s *Settlement) string { return s.Meta }),
		column(rows, func(s *Settlement) []byte { return s.Body }),
		column(rows, func(s *Settlement) time.Time { return s.Since }),
		column(rows, func(s *Settlement) int32 { return s.Ref.MetaSize }),
		column(rows, func(s *Settlement) int32 { return int32(s.Ref.Rule) }),
		column(rows, func(s *Settlement) string { return s.Doubt.Encode() }))
}

// Unsettled says of each settlement whether it has still to be recorded.
func (db *DB) Unsettled(ctx context.Context, queue QueueID, all []*Settlement) (open []bool, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT ARRAY(
			SELECT u.turn IS NOT DISTINCT FROM (SELECT turn FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id = u.id)
			FROM unnest($2::bigint[], $3::int[]) AS u (id, turn))`, int32(queue),
		column(all, func(s *Settlement) int64 { return s.Ref.ID }),
		column(all, func(s *Settlement) int32 { return s.Ref.Turn }),
	).QueryRow(func(row pgx.Row) error { return row.Scan(&open) })
	err = db.send(ctx, &batch)
	return open, err
}
