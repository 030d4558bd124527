package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Counts are the messages now stored in a queue, by state.
type Counts struct {
	Queued, Delayed, Processed, Filtered, Errored, Shelved int64
	// Bytes is the size, as received, of those that wait.
	Bytes int64
	// Returned counts the failures that synchronous mode has ever given back to the source.
	Returned int64
}

// Of returns the count for one state.
func (c Counts) Of(state State) int64 { return *c.of(state) }

// Stored counts the messages in all states.
func (c Counts) Stored() int64 {
	return c.Queued + c.Delayed + c.Processed + c.Filtered + c.Errored + c.Shelved
}

func (c *Counts) of(state State) *int64 {
	switch state {
	case Queued:
		return &c.Queued
	case Delayed:
		return &c.Delayed
	case Processed:
		return &c.Processed
	case Filtered:
		return &c.Filtered
	case Errored:
		return &c.Errored
	case Shelved:
		return &c.Shelved
	}
	return new(int64)
}

func (c *Counts) add(state State, n int64, size int32) {
	*c.of(state) += n
	if state.Waits() {
		c.Bytes += n * int64(size)
	}
}

func (c *Counts) targets() []any {
	return []any{&c.Queued, &c.Delayed, &c.Processed, &c.Filtered, &c.Errored, &c.Shelved, &c.Bytes, &c.Returned}
}

// countsOfQueue is a lateral subquery that gives the counts of the queue q.
const countsOfQueue = `(
	SELECT c.queued + coalesce(t.queued, 0) AS queued, c.delayed + coalesce(t.delayed, 0) AS delayed,
	       c.processed + coalesce(t.processed, 0) AS processed, c.filtered + coalesce(t.filtered, 0) AS filtered,
	       c.errored + coalesce(t.errored, 0) AS errored, c.shelved + coalesce(t.shelved, 0) AS shelved,
	       c.bytes + coalesce(t.bytes, 0) AS bytes, c.returned + coalesce(t.returned, 0) AS returned
	FROM sluice.total c, LATERAL (
		SELECT ` + tallySums + ` FROM sluice.tally WHERE queue_id = c.queue_id AND xid >= c.horizon) t
	WHERE c.queue_id = q.id OFFSET 0)`

const tallySums = `sum(queued) AS queued, sum(delayed) AS delayed, sum(processed) AS processed,
	sum(filtered) AS filtered, sum(errored) AS errored, sum(shelved) AS shelved, sum(bytes)::bigint AS bytes,
	sum(returned) AS returned`

// mendHorizons starts every connection, so that it runs before any tally is
// written. A dump restored into a younger cluster brings horizons that lie
// ahead of its transaction ids, and would hide new tallies. Every stored tally
// counts, so 0 is always a true horizon. It looks before it writes, so that a
// read-only database can still be read.
const mendHorizons = `
	DO $$ BEGIN
		IF EXISTS (SELECT FROM sluice.total WHERE horizon > pg_snapshot_xmax(pg_current_snapshot())) THEN
			UPDATE sluice.total SET horizon = '0' WHERE horizon > pg_snapshot_xmax(pg_current_snapshot());
		END IF;
	END $$;`

// CountReturn counts a failure that went back to its source.
func (db *DB) CountReturn(ctx context.Context, queue QueueID) error {
	var batch pgx.Batch
	batch.Queue(`INSERT INTO sluice.tally (queue_id, returned) VALUES ($1, 1)`, int32(queue))
	return db.send(ctx, &batch)
}

// FoldCounts moves the tallies into their totals, which keeps reading the
// counts cheap. Every transaction below the new horizon has ended, so no tally
// can appear there, and readers need never pass over the dead ones.
func (db *DB) FoldCounts(ctx context.Context) error {
	var batch pgx.Batch
	batch.Queue(`
		WITH gone AS (
			DELETE FROM sluice.tally WHERE ctid = ANY (ARRAY(
				SELECT t.ctid FROM sluice.total c, LATERAL (
					SELECT ctid FROM sluice.tally WHERE queue_id = c.queue_id AND xid >= c.horizon OFFSET 0) t
				WHERE (SELECT pg_try_advisory_xact_lock($1, 0))))
			RETURNING *)
		INSERT INTO sluice.total AS c (queue_id, horizon, queued, delayed, processed, filtered, errored, shelved, bytes, returned)
		SELECT queue_id, pg_snapshot_xmin(pg_current_snapshot()), `+tallySums+` FROM gone GROUP BY queue_id
		ON CONFLICT (queue_id) DO UPDATE SET horizon = excluded.horizon,
			queued = c.queued + excluded.queued, delayed = c.delayed + excluded.delayed,
			processed = c.processed + excluded.processed, filtered = c.filtered + excluded.filtered,
			errored = c.errored + excluded.errored, shelved = c.shelved + excluded.shelved,
			bytes = c.bytes + excluded.bytes, returned = c.returned + excluded.returned`, lockFold)
	return db.send(ctx, &batch)
}

// Counts returns the counts of one queue.
func (db *DB) Counts(ctx context.Context, queue QueueID) (c Counts, err error) {
	err = db.desk.QueryRow(ctx, `SELECT c.* FROM sluice.queue q, LATERAL `+countsOfQueue+` c WHERE q.id = $1`, int32(queue)).Scan(c.targets()...)
	return c, found(err)
}
