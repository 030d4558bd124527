package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Control is what a queue's owner must obey.
type Control struct {
	Revision int64
	// Paused is also set while the channel is stopped.
	Paused bool
	// Wishes are the messages that have a [Wish].
	Wishes []int64
	// Reread lists the keys to read again from their start. The empty key stands for all.
	Reread []string
	// Holds and PausedKeys say whether any error holds a key, and whether any key is paused.
	Holds, PausedKeys bool
	// FirstHold is the id of the first error that holds its key, if it was asked for.
	FirstHold int64
	// FirstRule is what the rule of that name stands for in this queue.
	FirstRule OrderRule
	// PacedAt is a time after which no throttled message has started, or zero.
	PacedAt time.Time
	// NextDue is when the first delayed message returns, or zero.
	NextDue time.Time
}

// nextDueSQL is when the first delayed message of the queue $1 returns.
const nextDueSQL = `(SELECT due_at FROM sluice.pending WHERE queue_id = $1 AND delayed ORDER BY due_at LIMIT 1)`

// Control reads a queue's control. heard is the revision that the owner has
// acted on, whose list of keys to read again can go.
func (db *DB) Control(ctx context.Context, lease Lease, heard int64, firstHold bool) (c Control, err error) {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET reread = '{}' WHERE id = $1 AND epoch = $2 AND revision = $3 AND reread <> '{}'`,
		int32(lease.Queue), lease.Epoch, heard)
	batch.Queue(`
		SELECT epoch, revision, paused_at IS NOT NULL OR `+stoppedChannelSQL+`, reread,
		       ARRAY(SELECT message_id FROM sluice.wish WHERE queue_id = $1),
		       (SELECT held_key FROM sluice.outcome WHERE queue_id = $1 AND held_key IS NOT NULL ORDER BY held_key LIMIT 1) IS NOT NULL,
		       EXISTS (SELECT FROM sluice.paused_key WHERE queue_id = $1),
		       `+nextDueSQL+`, paced_at, first_order_rule,
		       CASE WHEN $2 THEN `+firstHoldSQL+` ELSE 0 END
		FROM sluice.queue q WHERE id = $1`, int32(lease.Queue), firstHold,
	).QueryRow(func(row pgx.Row) error {
		var epoch int64
		var due, paced *time.Time
		if err := row.Scan(&epoch, &c.Revision, &c.Paused, &c.Reread, &c.Wishes, &c.Holds, &c.PausedKeys, &due, &paced, &c.FirstRule, &c.FirstHold); err != nil {
			return err
		}
		if c.NextDue, c.PacedAt = zeroTime(due), zeroTime(paced); epoch != lease.Epoch {
			return ErrNotOwner
		}
		return nil
	})
	err = db.send(ctx, &batch)
	return c, err
}

// firstHoldSQL is the id of the first error that holds a key of the queue $1, or 0.
// The sum keeps the planner from looking for it in the order of ids.
const firstHoldSQL = `coalesce((SELECT min(id + 0) FROM sluice.outcome WHERE queue_id = $1 AND held_key IS NOT NULL), 0)`

// DropHolds frees the keys that errors hold, or only the empty key. It is for
// a queue whose settings no longer make such holds.
func (db *DB) DropHolds(ctx context.Context, queue QueueID, onlyEmptyKey bool) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.outcome SET held_key = NULL WHERE queue_id = $1 AND held_key IS NOT NULL AND (held_key = '' OR NOT $2)`,
		int32(queue), onlyEmptyKey)
	return db.send(ctx, &batch)
}

// CapDelays brings forward the delays that would outlast a wait of the given
// length. It is for those that were made before the queue had that limit.
func (db *DB) CapDelays(ctx context.Context, queue QueueID, longest time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.pending SET due_at = since + $2::interval WHERE queue_id = $1 AND delayed AND due_at > since + $2::interval`,
		int32(queue), longest)
	return db.send(ctx, &batch)
}

// Pace promises that no throttled message will start later than until, without another promise.
func (db *DB) Pace(ctx context.Context, queue QueueID, until time.Time) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET paced_at = greatest(paced_at, $2) WHERE id = $1`, int32(queue), until)
	return db.send(ctx, &batch)
}

// A Range is a stretch of a queue's waiting messages, in arrival order.
type Range struct {
	After int64
	Limit int
	// Key, unless empty, keeps to one key.
	Key string
	// Holds and PausedKeys leave out the messages behind a hold, and those of a paused key.
	Holds, PausedKeys bool
	// Horizon, unless zero, leaves out the messages whose retry is beyond it, and their keys' later ones.
	Horizon Horizon
}

// args returns the arguments $3 to $7 of a statement that reads the range.
func (r Range) args() []any {
	return []any{r.Limit, r.Holds, r.PausedKeys, nullTime(r.Horizon.At), r.Horizon.ID}
}

// A Page is what reading a [Range] found, all as of one moment.
type Page struct {
	// Refs are the messages that are free to run.
	Refs []Ref
	// Through is the id up to which the range has been read.
	Through int64
	// More says that the limit ended the page.
	More bool
	// Stopped says that some messages were left out for their key.
	Stopped  bool
	Revision int64
}

const refColumns = `id, turn, size, meta_size, key, order_rule, due_at,
	coalesce(octet_length(body), 0) + coalesce(octet_length(meta), 0) + octet_length(history) AS extra`

// stoppedSQL says whether the message p of the queue $1 is behind a hold, if $4, of a paused key, if $5, or beyond the horizon.
const stoppedSQL = `coalesce(p.key <> '' AND (
	$4 AND (SELECT min(id + 0) FROM sluice.outcome WHERE queue_id = $1 AND held_key = p.key) < p.id OR
	$5 AND (SELECT true FROM sluice.paused_key WHERE queue_id = $1 AND key = p.key)) OR ` + beyondHorizonSQL + `, false)`

const readHead = `
	SELECT q.revision, coalesce(` + lastIDSQL + `, 0),
	       coalesce(p.id, 0), coalesce(p.turn, 0), coalesce(p.size, 0), coalesce(p.meta_size, 0), coalesce(p.extra, 0),
	       coalesce(p.key, ''), coalesce(p.order_rule, 0), p.due_at,
	       coalesce(p.untouched AND p.extra = 0, false), coalesce(p.delayed, false), ` + stoppedSQL + `
	FROM sluice.queue q LEFT JOIN LATERAL (
		SELECT ` + refColumns + `, delayed, turn = 0 AND attempts = 0 AND resends = 0 AND device = '' AND body IS NULL AND due_at IS NULL AS untouched
		FROM sluice.pending WHERE queue_id = $1 AND `

const (
	readSQL = readHead + `NOT delayed AND id > $2 ORDER BY id LIMIT $3) p ON true WHERE q.id = $1`
	// A range on the key, where an equality would do, leaves only the key's index able to give the order.
	readKeySQL = readHead + `key <> '' AND (key, id) > ($8, $2) AND key <= $8 ORDER BY key, id LIMIT $3) p ON true WHERE q.id = $1`
)

// Read returns the next page of a range, without bodies.
func (db *DB) Read(ctx context.Context, queue QueueID, r Range) (page Page, err error) {
	sql, args := readSQL, append([]any{int32(queue), r.After}, r.args()...)
	if r.Key != "" {
		sql, args = readKeySQL, append(args, r.Key)
	}
	var batch pgx.Batch
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		var ref Ref
		var due *time.Time
		var delayed, stopped bool
		tag, err := pgx.ForEachRow(rows, []any{&page.Revision, &page.Through,
			&ref.ID, &ref.Turn, &ref.Size, &ref.MetaSize, &ref.Extra, &ref.Key, &ref.Rule, &due, &ref.Untouched, &delayed, &stopped}, func() error {
			page.Stopped = page.Stopped || stopped
			if ref.DueAt = zeroTime(due); ref.ID != 0 && !delayed && !stopped {
				page.Refs = append(page.Refs, ref)
			}
			return nil
		})
		if page.More = ref.ID != 0 && tag.RowsAffected() == int64(r.Limit); page.More {
			page.Through = ref.ID
		}
		return err
	})
	err = db.send(ctx, &batch)
	return page, err
}

// ReturnDue puts up to r.Limit delayed messages that are due back in the queue, and
// returns those that r does not leave out. It also returns when the next one is due, or zero.
func (db *DB) ReturnDue(ctx context.Context, lease Lease, now time.Time, r Range) (refs []Ref, next time.Time, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT `+fenceSQL, int32(lease.Queue), lease.Epoch)
	batch.Queue(`
		WITH due AS (
			UPDATE sluice.pending SET delayed = false, due_at = NULL WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM sluice.pending WHERE queue_id = $1 AND delayed AND due_at <= $2 ORDER BY due_at, id LIMIT $3))
			RETURNING `+refColumns+`),
		tally AS (
			INSERT INTO sluice.tally (queue_id, queued, delayed) SELECT $1, count(*), -count(*) FROM due HAVING count(*) > 0)
		SELECT id, turn, size, meta_size, extra, key, order_rule FROM due p WHERE NOT `+stoppedSQL+` ORDER BY id`,
		append([]any{int32(lease.Queue), now}, r.args()...)...,
	).Query(func(rows pgx.Rows) (err error) {
		refs, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (ref Ref, err error) {
			err = row.Scan(&ref.ID, &ref.Turn, &ref.Size, &ref.MetaSize, &ref.Extra, &ref.Key, &ref.Rule)
			return ref, err
		})
		return err
	})
	var due *time.Time
	batch.Queue(`SELECT `+nextDueSQL, int32(lease.Queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&due) })
	err = db.send(ctx, &batch)
	return refs, zeroTime(due), refusal(err)
}
