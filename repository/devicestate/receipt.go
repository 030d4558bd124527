package devicestate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Receipt has the newest handle with which a message can be acknowledged to its origin.
type Receipt struct {
	Handle string
	Done   bool
}

// A ReceiptBatch is the handles of one delivery to a source.
type ReceiptBatch struct {
	// Queue and Source are where the source ids are remembered.
	Queue          record.QueueID
	Source, Origin string
	// Handles has the handle of each source id. The ids must be shortened by [record.IndexText].
	Handles map[string]string
	// KeepUntil is when the receipts expire, and RememberUntil is when the source ids do.
	KeepUntil, RememberUntil time.Time
}

// partsSQL begins a statement with the CTE part. It has the messages that the queue $1 has stored for the source ids
// $3 of the source $2: each message itself, or its parts if it was split (see [record.PartID]). If an id has come from
// several origins, it has the newest message.
const partsSQL = `
	WITH RECURSIVE part (id, next, source_id, message_id, source) AS (
		SELECT u.id, first.next, a.* FROM unnest($3::text[]) AS u (id),
			LATERAL (VALUES (NULL, u.id), (1, u.id || '#0')) AS first (next, name),
			LATERAL (` + newestArrivalSQL + `first.name) AND source_id = first.name GROUP BY source_id) a
		UNION ALL
		SELECT p.id, p.next + 1, a.* FROM part p,
			LATERAL (` + newestArrivalSQL + `p.id || '#' || p.next) AND source_id = p.id || '#' || p.next GROUP BY source_id) a)`

// newestArrivalSQL is the start of a subquery that finds the newest message of one source id. [partsSQL] completes it.
const newestArrivalSQL = `
	SELECT source_id, max(message_id), (array_agg(source ORDER BY message_id DESC))[1] FROM sluice.known_id
	WHERE queue_id = $1 AND split_part(source, '@', 1) = $2 AND sluice.source_hash(source_id) = sluice.source_hash(`

// rememberSQL remembers source ids until $5, if they have a receipt from the origin $4. $1 to $3 are those of
// [partsSQL]. It adds a row to the table arrival and does not update the message, because a concurrent purge would miss
// an updated row.
const rememberSQL = partsSQL + `,
	redelivered AS MATERIALIZED (
		SELECT p.* FROM part p, LATERAL (SELECT FROM sluice.receipt WHERE origin = $4 AND source_id = p.id OFFSET 0) r),
	outdated AS (
		DELETE FROM sluice.arrival WHERE ctid = ANY (ARRAY(
			SELECT a.ctid FROM redelivered b, LATERAL (
				SELECT ctid FROM sluice.arrival
				WHERE sluice.source_hash(source_id) = sluice.source_hash(b.source_id) AND source_id = b.source_id
				  AND queue_id = $1 AND source = b.source FOR UPDATE SKIP LOCKED) a)))
	INSERT INTO sluice.arrival (message_id, queue_id, source, source_id, expires_at)
	SELECT message_id, $1, source, source_id, $5 FROM redelivered`

// StoreReceipts stores handles, which replace any older ones. It returns the source ids whose receipts are done.
func StoreReceipts(ctx context.Context, db *repository.DB, k ReceiptBatch) (done []string, err error) {
	// Every write locks its rows in this order, so writes cannot deadlock.
	ids := slices.Sorted(maps.Keys(k.Handles))
	var batch pgx.Batch
	batch.Queue(rememberSQL, int32(k.Queue), k.Source, ids, k.Origin, k.RememberUntil)
	batch.Queue(`
		WITH kept AS (
			INSERT INTO sluice.receipt AS r (origin, source_id, handle, expires_at) SELECT $1, unnest($2::text[]), unnest($3::bytea[]), $4
			ON CONFLICT (origin, source_id) DO UPDATE SET handle = excluded.handle, expires_at = excluded.expires_at
			RETURNING source_id, done)
		SELECT array_agg(source_id) FROM kept WHERE done`,
		k.Origin, ids, pg.Column(ids, func(id string) []byte { return []byte(k.Handles[id]) }), k.KeepUntil,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&done) })
	err = db.Send(ctx, &batch)
	return done, err
}

// Receipts returns the receipts that are kept for the source ids.
func Receipts(ctx context.Context, db *repository.DB, origin string, ids []string) (map[string]Receipt, error) {
	kept := map[string]Receipt{}
	var id string
	var handle []byte
	var done bool
	var batch pgx.Batch
	pg.AddQuery(&batch, `
		SELECT u.id, r.* FROM unnest($2::text[]) AS u (id),
		LATERAL (SELECT handle, done FROM sluice.receipt WHERE origin = $1 AND source_id = u.id OFFSET 0) r`,
		[]any{origin, ids}, []any{&id, &handle, &done}, func() { kept[id] = Receipt{string(handle), done} })
	return kept, db.Send(ctx, &batch)
}

// FinishReceipts marks receipts as done, and makes them expire at keepUntil.
func FinishReceipts(ctx context.Context, db *repository.DB, origin string, ids []string, keepUntil time.Time) error {
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO sluice.receipt (origin, source_id, handle, done, expires_at) SELECT $1, unnest($2::text[]), '', true, $3
		ON CONFLICT (origin, source_id) DO UPDATE SET handle = '', done = true, expires_at = excluded.expires_at`,
		origin, slices.Compact(slices.Sorted(slices.Values(ids))), keepUntil)
	return db.Send(ctx, &batch)
}

// An OpenReceipt is a receipt that is not done.
type OpenReceipt struct {
	SourceID, Handle string
	KeepUntil        time.Time
}

// OpenReceipts returns the newest of an origin's receipts that are not done.
func OpenReceipts(ctx context.Context, db *repository.DB, origin string, limit int) (open []OpenReceipt, err error) {
	var r OpenReceipt
	var handle []byte
	var batch pgx.Batch
	pg.AddQuery(&batch, `
		SELECT source_id, handle, expires_at FROM sluice.receipt
		WHERE origin = $1 AND NOT done ORDER BY expires_at + interval '0' DESC LIMIT $2`,
		[]any{origin, limit}, []any{&r.SourceID, &handle, &r.KeepUntil}, func() {
			r.Handle = string(handle)
			open = append(open, r)
		})
	err = db.Send(ctx, &batch)
	return open, err
}

// WaitingReceipts returns those of a source's ids whose receipts are not done, and that have a message or a descendant
// that still waits. It remembers those ids until rememberUntil.
func WaitingReceipts(
	ctx context.Context, db *repository.DB, queue record.QueueID, source, origin string, ids []string, rememberUntil time.Time,
) (map[string]bool, error) {
	receipts, err := Receipts(ctx, db, origin, ids)
	if err != nil {
		return nil, err
	}
	open := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return receipts[id].Done })
	if len(open) == 0 {
		return nil, nil
	}
	states, err := familyStates(ctx, db, familySQL(waitsSQL), queue, source, open)
	if err != nil {
		return nil, err
	}
	waiting := map[string]bool{}
	for id, f := range states {
		if f&someOpen != 0 {
			waiting[id] = true
		}
	}
	var batch pgx.Batch
	batch.Queue(rememberSQL, int32(queue), source, slices.Sorted(maps.Keys(waiting)), origin, rememberUntil)
	return waiting, db.Send(ctx, &batch)
}
