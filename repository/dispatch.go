package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Control is what a queue's owner must obey.
type Control struct {
	Revision int64
	Paused   bool
	// Reread lists the keys to read again from their start. The empty key stands for all.
	Reread []string
	// Holds and PausedKeys say whether any error holds a key, and whether any key is paused.
	Holds, PausedKeys bool
	// NextDue is when the first delayed message returns, or zero.
	NextDue time.Time
}

// nextDueSQL is when the first delayed message of the queue $1 returns.
const nextDueSQL = `(SELECT due_at FROM sluice.pending WHERE queue_id = $1 AND delayed ORDER BY due_at LIMIT 1)`

// Control reads a queue's control. heard is the revision that the owner has
// acted on, whose list of keys to read again can go.
func (db *DB) Control(ctx context.Context, lease Lease, heard int64) (c Control, err error) {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET reread = '{}' WHERE id = $1 AND epoch = $2 AND revision = $3 AND reread <> '{}'`,
		int32(lease.Queue), lease.Epoch, heard)
	batch.Queue(`
		SELECT epoch, revision, paused_at IS NOT NULL, reread,
		       (SELECT held_key FROM sluice.outcome WHERE queue_id = $1 AND held_key IS NOT NULL ORDER BY held_key LIMIT 1) IS NOT NULL,
		       EXISTS (SELECT FROM sluice.paused_key WHERE queue_id = $1),
		       `+nextDueSQL+`
		FROM sluice.queue WHERE id = $1`, int32(lease.Queue),
	).QueryRow(func(row pgx.Row) error {
		var epoch int64
		var due *time.Time
		if err := row.Scan(&epoch, &c.Revision, &c.Paused, &c.Reread, &c.Holds, &c.PausedKeys, &due); err != nil {
			return err
		}
		if c.NextDue = zeroTime(due); epoch != lease.Epoch {
			return ErrNotOwner
		}
		return nil
	})
	err = db.send(ctx, &batch)
	return c, err
}

// A Range is a stretch of a queue's waiting messages, in arrival order.
type Range struct {
	After int64
	Limit int
	// Key, unless empty, keeps to one key.
	Key string
	// Holds and PausedKeys leave out the keys that are held, and those that are paused.
	Holds, PausedKeys bool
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

const refColumns = `id, turn, size, meta_size, key, due_at,
	coalesce(octet_length(body), 0) + coalesce(octet_length(meta), 0) + octet_length(history) AS extra`

const readHead = `
	SELECT q.revision, coalesce(` + lastIDSQL + `, 0),
	       coalesce(p.id, 0), coalesce(p.turn, 0), coalesce(p.size, 0), coalesce(p.meta_size, 0), coalesce(p.extra, 0),
	       coalesce(p.key, ''), p.due_at,
	       coalesce(p.delayed, false), coalesce(p.key <> '' AND (
		       $4 AND (SELECT min(held_key) FROM sluice.outcome WHERE queue_id = $1 AND held_key >= p.key AND held_key <= p.key) IS NOT NULL OR
		       $5 AND (SELECT true FROM sluice.paused_key WHERE queue_id = $1 AND key = p.key)), false)
	FROM sluice.queue q LEFT JOIN LATERAL (
		SELECT ` + refColumns + `, delayed FROM sluice.pending WHERE queue_id = $1 AND `

const (
	readSQL = readHead + `id > $2 ORDER BY id LIMIT $3) p ON true WHERE q.id = $1`
	// A range on the key, where an equality would do, leaves only the key's index able to give the order.
	readKeySQL = readHead + `key <> '' AND (key, id) > ($6, $2) AND key <= $6 ORDER BY key, id LIMIT $3) p ON true WHERE q.id = $1`
)

// Read returns the next page of a range, without bodies.
func (db *DB) Read(ctx context.Context, queue QueueID, r Range) (page Page, err error) {
	sql, args := readSQL, []any{int32(queue), r.After, r.Limit, r.Holds, r.PausedKeys}
	if r.Key != "" {
		sql, args = readKeySQL, append(args, r.Key)
	}
	var batch pgx.Batch
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		var ref Ref
		var due *time.Time
		var delayed, stopped bool
		tag, err := pgx.ForEachRow(rows, []any{&page.Revision, &page.Through,
			&ref.ID, &ref.Turn, &ref.Size, &ref.MetaSize, &ref.Extra, &ref.Key, &due, &delayed, &stopped}, func() error {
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

// ReturnDue puts up to limit delayed messages that are due back in the queue.
// It also returns when the next one is due, or zero.
func (db *DB) ReturnDue(ctx context.Context, lease Lease, now time.Time, limit int) (refs []Ref, next time.Time, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT `+fenceSQL, int32(lease.Queue), lease.Epoch)
	batch.Queue(`
		WITH due AS (
			UPDATE sluice.pending SET delayed = false, due_at = NULL WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM sluice.pending WHERE queue_id = $1 AND delayed AND due_at <= $2 ORDER BY due_at, id LIMIT $3))
			RETURNING `+refColumns+`),
		tally AS (
			INSERT INTO sluice.tally (queue_id, queued, delayed) SELECT $1, count(*), -count(*) FROM due HAVING count(*) > 0)
		SELECT id, turn, size, meta_size, extra, key FROM due ORDER BY id`, int32(lease.Queue), now, limit,
	).Query(func(rows pgx.Rows) (err error) {
		refs, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (r Ref, err error) {
			err = row.Scan(&r.ID, &r.Turn, &r.Size, &r.MetaSize, &r.Extra, &r.Key)
			return r, err
		})
		return err
	})
	var due *time.Time
	batch.Queue(`SELECT `+nextDueSQL, int32(lease.Queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&due) })
	err = db.send(ctx, &batch)
	return refs, zeroTime(due), fenced(err)
}

// Work is a queued message with all that it takes to process it.
type Work struct {
	Ref        Ref
	TraceID    [16]byte
	ReceivedAt time.Time
	SourceID   string
	// Body and Meta are as received. Body is nil where Progress has its own.
	Body []byte
	Meta string
	Progress
}

// Load returns those of the messages that are still queued, by id.
func (db *DB) Load(ctx context.Context, queue QueueID, ids []int64) (map[int64]*Work, error) {
	loaded := make(map[int64]*Work, len(ids))
	var batch pgx.Batch
	batch.Queue(`
		SELECT p.id, p.turn, p.size, p.key, p.due_at, p.attempts, p.resends, p.failures, p.cancels, p.woken,
		       p.device, p.reason, p.history, coalesce(p.meta, ''), p.body,
		       m.trace_id, m.received_at, m.source_id, m.meta, CASE WHEN p.body IS NULL THEN m.body END
		FROM unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.pending WHERE queue_id = $1 AND id = u.id AND NOT delayed OFFSET 0) p,
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m`, int32(queue), ids,
	).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			w := &Work{Progress: Progress{State: Queued}}
			var due *time.Time
			if err := rows.Scan(&w.Ref.ID, &w.Ref.Turn, &w.Ref.Size, &w.Ref.Key, &due, &w.Attempts, &w.Resends, &w.Failures,
				&w.Cancels, &w.Woken, &w.Device, &w.Reason, &w.History, &w.Progress.Meta, &w.Progress.Body,
				&w.TraceID, &w.ReceivedAt, &w.SourceID, &w.Meta, &w.Body); err != nil {
				return err
			}
			w.Ref.MetaSize, w.Ref.Extra, w.Ref.DueAt = int32(len(w.Meta)), w.Weight(), zeroTime(due)
			loaded[w.Ref.ID] = w
		}
		return rows.Err()
	})
	return loaded, db.send(ctx, &batch)
}
