package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Upkeep is what a queue costs the database, and when it was last tidied.
type Upkeep struct {
	// EstimatedBytes is worked out from the counts and the newest messages.
	EstimatedBytes int64
	// MaintainedAt is zero until maintenance has run. Purged is what it took then.
	MaintainedAt time.Time
	Purged       int64
}

// rowOverhead is about what a message takes beyond its texts: fixed columns, row headers and index entries.
const rowOverhead = 400

// progressSize is what a row of pending or outcome stores. No value is read to measure it.
const progressSize = `pg_column_size(history) + pg_column_size(reason) + coalesce(pg_column_size(meta), 0) + coalesce(pg_column_size(body), 0)`

// storedBodySize takes the further pieces of a message's body to shrink as its first has.
const storedBodySize = `pg_column_size(body)::bigint * size / nullif(octet_length(body), 0)`

// Upkeep returns a queue's upkeep. It measures 100 messages of each kind, whatever the queue holds.
func (db *DB) Upkeep(ctx context.Context, queue QueueID, c Counts) (u Upkeep, err error) {
	var at *time.Time
	err = db.desk.QueryRow(ctx, `
		SELECT (SELECT finished_at FROM sluice.maintenance WHERE queue_id = $1), coalesce((SELECT purged FROM sluice.maintenance WHERE queue_id = $1), 0),
		       ((SELECT sum(u.n * (SELECT coalesce(avg(size), 0) FROM (
		            SELECT `+progressSize+` AS size FROM sluice.pending WHERE queue_id = $1 AND delayed = u.delayed ORDER BY id DESC LIMIT 100) p))
		         FROM unnest('{f,t}'::bool[], $2::bigint[]) AS u (delayed, n))
		        + (SELECT sum(u.n * (SELECT coalesce(avg(size), 0) FROM (
		            SELECT `+progressSize+` AS size FROM sluice.outcome WHERE state = u.state AND queue_id = $1 ORDER BY id DESC LIMIT 100) o))
		           FROM unnest(`+settledStates+`, $3::bigint[]) AS u (state, n))
		        + $4::bigint * (SELECT coalesce(avg(size), 0) + $5::int FROM (
		            SELECT pg_column_size(meta) + 2 * pg_column_size(fields) + coalesce(`+storedBodySize+`, 0) AS size
		            FROM sluice.message WHERE queue_id = $1 ORDER BY id DESC LIMIT 100) m))::bigint`,
		int32(queue), []int64{c.Queued, c.Delayed}, []int64{c.Processed, c.Filtered, c.Errored, c.Shelved}, c.Stored(), rowOverhead,
	).Scan(&at, &u.Purged, &u.EstimatedBytes)
	u.MaintainedAt = zeroTime(at)
	return u, err
}

// A Table is one that all queues share, as PostgreSQL's statistics have it.
type Table struct {
	Name                      string
	Bytes, LiveRows, DeadRows int64
	// BlocksHit were found in PostgreSQL's buffers, and BlocksRead were not.
	BlocksHit, BlocksRead int64
	// VacuumedAt is zero if it never was.
	VacuumedAt time.Time
}

// Tables returns the tables that grow with the messages.
func (db *DB) Tables(ctx context.Context) ([]Table, error) {
	rows, _ := db.desk.Query(ctx, `
		SELECT name, pg_total_relation_size(id), pg_stat_get_live_tuples(id), pg_stat_get_dead_tuples(id),
		       pg_stat_get_blocks_hit(id), pg_stat_get_blocks_fetched(id) - pg_stat_get_blocks_hit(id),
		       greatest(pg_stat_get_last_vacuum_time(id), pg_stat_get_last_autovacuum_time(id))
		FROM unnest('{message,piece,pending,outcome,arrival,field,tally}'::text[]) AS name, to_regclass('sluice.' || name) AS id`)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (t Table, err error) {
		var at *time.Time
		err = row.Scan(&t.Name, &t.Bytes, &t.LiveRows, &t.DeadRows, &t.BlocksHit, &t.BlocksRead, &at)
		t.VacuumedAt = zeroTime(at)
		return t, err
	})
}

// A Blocker keeps vacuum from removing the rows that have died since it began.
type Blocker struct {
	// Kind is "session", "prepared transaction" or "replication slot". Name is a session's process id, or the other's name.
	Kind, Name        string
	User, Application string
	// Since is zero where PostgreSQL does not tell, as for another user's session.
	Since time.Time
	// Behind counts the transactions that have begun since.
	Behind int64
}

// Blockers returns the 20 worst of those that are a minute old, or 10,000 transactions behind.
func (db *DB) Blockers(ctx context.Context) ([]Blocker, error) {
	// A snapshot in another database holds nothing back here, but an open write there does.
	rows, _ := db.desk.Query(ctx, `
		SELECT * FROM (
			SELECT 'session', pid::text, usename::text, application_name, xact_start,
			       greatest(age(backend_xid), CASE WHEN datname = current_database() OR datname IS NULL THEN age(backend_xmin) END)
			FROM pg_stat_activity WHERE usename IS NOT NULL AND pid <> pg_backend_pid()
			UNION ALL
			SELECT 'prepared transaction', gid, coalesce(owner::text, ''), '', prepared, age(transaction) FROM pg_prepared_xacts
			UNION ALL
			SELECT 'replication slot', slot_name::text, '', '', NULL, age(xmin) FROM pg_replication_slots
		) AS b (kind, name, login, application, since, behind)
		WHERE behind >= 10000 OR behind > 0 AND since < now() - interval '1 min' ORDER BY behind DESC LIMIT 20`)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (b Blocker, err error) {
		var since *time.Time
		err = row.Scan(&b.Kind, &b.Name, &b.User, &b.Application, &since, &b.Behind)
		b.Since = zeroTime(since)
		return b, err
	})
}
