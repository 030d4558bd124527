package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// Storage is how much space a queue takes in the database, and when maintenance last ran for it.
type Storage struct {
	// EstimatedBytes is calculated from the counts and the sizes of the newest messages.
	EstimatedBytes int64
	// MaintainedAt is zero until maintenance has run. Purged is how many messages its last run purged.
	MaintainedAt time.Time
	Purged       int64
}

// rowOverhead is about how many bytes a message takes besides its texts: fixed columns, row headers and index entries.
const rowOverhead = 300

// progressSize gives the stored size of the texts in a row of pending or outcome, without reading them.
const progressSize = `pg_column_size(history) + pg_column_size(reason)
	+ coalesce(pg_column_size(meta), 0) + coalesce(pg_column_size(body), 0)`

// storedBodySize estimates the stored size of a body. It assumes that all pieces compress as well as the first.
const storedBodySize = `pg_column_size(body)::bigint * size / nullif(octet_length(body), 0)`

// ReadStorage returns a queue's [Storage]. It measures at most 100 messages in each state, however large the queue is.
func ReadStorage(ctx context.Context, db *repository.DB, queue record.QueueID, c record.Counts) (u Storage, err error) {
	var at *time.Time
	waiting := fragment.Waiting{
		Queue: `$1`, Columns: `id, ` + progressSize + ` AS size`, Where: `delayed = u.delayed`, Limit: `100`, NewestFirst: true,
	}
	err = db.Console.QueryRow(ctx, `
		SELECT (SELECT finished_at FROM sluice.maintenance WHERE queue_id = $1),
		       coalesce((SELECT purged FROM sluice.maintenance WHERE queue_id = $1), 0),
		       ((SELECT sum(u.n * (SELECT coalesce(avg(size), 0) FROM `+waiting.SQL()+` p))
		         FROM unnest('{f,t}'::bool[], $2::bigint[]) AS u (delayed, n))
		        + (SELECT sum(u.n * (SELECT coalesce(sum(size)::numeric / sum(earlier + 1), 0) FROM (
		            SELECT earlier, `+progressSize+` AS size FROM sluice.outcome WHERE state = u.state AND queue_id = $1
		            ORDER BY id DESC LIMIT 100) o))
		           FROM unnest(`+fragment.SettledStatesSQL+`, $3::bigint[]) AS u (state, n))
		        + $4::bigint * (SELECT coalesce(avg(size), 0) + $5::int FROM (
		            SELECT pg_column_size(meta) + 2 * pg_column_size(fields) + coalesce(`+storedBodySize+`, 0) AS size
		            FROM sluice.message WHERE queue_id = $1 ORDER BY id DESC LIMIT 100) m))::bigint`,
		int32(queue), []int64{c.Queued, c.Delayed}, []int64{c.Processed, c.Filtered, c.Errored, c.Shelved}, c.Stored(), rowOverhead,
	).Scan(&at, &u.Purged, &u.EstimatedBytes)
	u.MaintainedAt = pg.TimeOrZero(at)
	return u, err
}

// Tables returns the statistics of the tables that grow with the messages.
func Tables(ctx context.Context, db *repository.DB) ([]telemetry.Table, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT name, pg_total_relation_size(id), pg_stat_get_live_tuples(id), pg_stat_get_dead_tuples(id),
		       pg_stat_get_blocks_hit(id), pg_stat_get_blocks_fetched(id) - pg_stat_get_blocks_hit(id),
		       greatest(pg_stat_get_last_vacuum_time(id), pg_stat_get_last_autovacuum_time(id))
		FROM unnest('{message,piece,pending,outcome,arrival,field,tally}'::text[]) AS name, to_regclass('sluice.' || name) AS id`)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (t telemetry.Table, err error) {
		var at *time.Time
		err = row.Scan(&t.Name, &t.Bytes, &t.LiveRows, &t.DeadRows, &t.BlocksHit, &t.BlocksRead, &at)
		t.VacuumedAt = pg.TimeOrZero(at)
		return t, err
	})
}

// VacuumBlockers returns the sessions, prepared transactions and replication slots that stop vacuum from removing dead rows.
// It returns the 20 worst of those that are a minute old, or 10,000 transactions behind.
func VacuumBlockers(ctx context.Context, db *repository.DB) ([]telemetry.Blocker, error) {
	// A snapshot in another database does not block vacuum in this one, but an open write there does.
	rows, _ := db.Console.Query(ctx, `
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
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (b telemetry.Blocker, err error) {
		var since *time.Time
		err = row.Scan(&b.Kind, &b.Name, &b.User, &b.Application, &since, &b.Behind)
		b.Since = pg.TimeOrZero(since)
		return b, err
	})
}
