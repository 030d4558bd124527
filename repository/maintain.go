package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// purgeStep is the most rows that one step of maintenance deletes from a table.
const purgeStep = 1000

// PurgeStep purges the next of a queue's messages, beyond the id after, that
// were settled in the state before the cutoff. It spares an error that holds a
// key. next is where the next step starts, or 0 at the end.
func (db *DB) PurgeStep(ctx context.Context, queue QueueID, state State, cutoff time.Time, after int64) (purged int, next int64, err error) {
	key := purgeKey{queue, state}
	if after == 0 {
		after = db.purges.start(key, cutoff)
	}
	// earliest is when the first of the messages that stay was settled.
	var earliest time.Time
	err = pgx.BeginFunc(ctx, db.work, func(tx pgx.Tx) error {
		// An outcome that is being committed now is dated a little earlier.
		if err := tx.QueryRow(ctx, `SELECT now() - $1::interval`, workTimeout).Scan(&earliest); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, `
			SELECT o.id, m.received_at, o.settled_at, m.size, o.held_key IS NULL AND o.settled_at <= $3 FROM (
				SELECT id, held_key, settled_at FROM sluice.outcome WHERE state = $2 AND queue_id = $1 AND id > $4 ORDER BY id LIMIT $5) o,
			LATERAL (SELECT received_at, size FROM sluice.message WHERE queue_id = $1 AND id = o.id OFFSET 0) m`,
			int32(queue), string(state), cutoff, after, purgeStep)
		var ids []int64
		var id, size, bytes int64
		var received, settled time.Time
		var due, reachedYoung bool
		tag, err := pgx.ForEachRow(rows, []any{&id, &received, &settled, &size, &due}, func() error {
			if bytes >= stepBytes {
				return nil
			}
			// A message is settled after it is received, so beyond one received since the cutoff none is due.
			next, reachedYoung = id, received.After(cutoff)
			if due {
				ids, bytes = append(ids, id), bytes+size
			} else if settled.Before(earliest) {
				earliest = settled
			}
			return nil
		})
		if reachedYoung || next == id && tag.RowsAffected() < purgeStep {
			next = 0
		}
		if err != nil || ids == nil {
			return err
		}
		purged, _, err = act(ctx, tx, Job{QueueID: queue, CreatedAt: cutoff, Request: Request{Action: Purge, Filter: Filter{State: state}}}, ids)
		return err
	})
	if err == nil && next != 0 {
		db.purges.note(key, after, purgeMemo{next, earliest}, cutoff)
	}
	return purged, next, err
}

// jobLife is how long a finished job can be looked at, and its token makes a repeat harmless.
const jobLife = 7 * 24 * time.Hour

// SweepStep deletes some of what belongs to no message and is past its time:
// source ids, business keys, receipts, journal entries and finished jobs.
// It reports whether more may be left.
func (db *DB) SweepStep(ctx context.Context) (more bool, err error) {
	var batch pgx.Batch
	sweep := func(table, past string, cutoff time.Time) {
		batch.Queue(`
			DELETE FROM `+table+` WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM `+table+` WHERE `+past+` < $3 AND (SELECT pg_try_advisory_xact_lock($1, 0)) LIMIT $2))`,
			lockSweep, purgeStep, cutoff,
		).Exec(func(tag pgconn.CommandTag) error {
			more = more || tag.RowsAffected() == purgeStep
			return nil
		})
	}
	sweep("sluice.arrival", "orphan AND expires_at", time.Now())
	sweep("sluice.receipt", "expires_at", time.Now())
	sweep("sluice.job", "finished_at", time.Now().Add(-jobLife))
	batch.Queue(sweepJournalSQL, purgeStep).Exec(func(tag pgconn.CommandTag) error {
		more = more || tag.RowsAffected() >= purgeStep
		return nil
	})
	err = db.send(ctx, &batch)
	return more, err
}

// NoteMaintenance records that maintenance has just finished for some queues, with how many messages it purged from each.
func (db *DB) NoteMaintenance(ctx context.Context, purged map[QueueID]int64) error {
	var batch pgx.Batch
	for queue, n := range purged {
		batch.Queue(`
			INSERT INTO sluice.maintenance (queue_id, finished_at, purged) VALUES ($1, now(), $2)
			ON CONFLICT (queue_id) DO UPDATE SET finished_at = now(), purged = $2`, int32(queue), n)
	}
	return db.send(ctx, &batch)
}
