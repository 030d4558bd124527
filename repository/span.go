package repository

import (
	"context"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Ids do not follow the time of arrival exactly: the nodes' clocks differ, and a
// message that waited at a quota is older than its neighbours. An index on the
// time would cost an entry for every message. So a queue's ids are cut into
// spans, each with the earliest and latest time in it. A time filter reads the
// spans that overlap it, and the messages beyond the last span.
//
// A span is never wrong, since a queue's ids are committed in order and a
// message's time never changes. Missing spans only make a filter slower.

// spanSize is how many messages fill a span. Only a queue's last span has fewer.
const spanSize = 1000

// ExtendSpans adds up to one span's worth of new messages to the spans of each queue. It reports whether more may be left.
func (db *DB) ExtendSpans(ctx context.Context) (more bool, err error) {
	var batch pgx.Batch
	// What a crash loses is made again, so the commit need not wait for the disk.
	batch.Queue(`SELECT pg_advisory_xact_lock($1, 0), set_config('synchronous_commit', 'off', true)`, lockSpans)
	batch.Queue(`
		WITH extended AS (
			INSERT INTO sluice.span AS span (queue_id, after_id, last_id, earliest, latest, messages)
			SELECT q.id, CASE WHEN s.messages < $1 THEN s.after_id ELSE coalesce(s.last_id, 0) END, m.*
			FROM sluice.queue q
			LEFT JOIN LATERAL (SELECT * FROM sluice.span WHERE queue_id = q.id ORDER BY after_id DESC LIMIT 1) s ON true,
			LATERAL (
				SELECT max(id), min(received_at), max(received_at), count(*) FROM (
					SELECT id, received_at FROM sluice.message WHERE queue_id = q.id AND id > coalesce(s.last_id, 0)
					ORDER BY id LIMIT $1 - coalesce(s.messages % $1, 0)) fresh
				HAVING count(*) > 0) m
			ON CONFLICT (queue_id, after_id) DO UPDATE SET last_id = excluded.last_id, messages = span.messages + excluded.messages,
				earliest = least(span.earliest, excluded.earliest), latest = greatest(span.latest, excluded.latest)
			RETURNING messages)
		SELECT FROM extended WHERE messages = $1`, spanSize,
	).Exec(func(tag pgconn.CommandTag) error {
		more = tag.RowsAffected() > 0
		return nil
	})
	err = db.send(ctx, &batch)
	return more, err
}

// DropEmptySpans deletes the full spans whose messages have all been purged, in short steps.
func (db *DB) DropEmptySpans(ctx context.Context) error {
	const step = 200
	var queue int32
	var after int64
	for {
		rows, _ := db.work.Query(ctx, `
			WITH step AS MATERIALIZED (
				SELECT ctid AS place, * FROM sluice.span WHERE (queue_id, after_id) > ($1, $2) ORDER BY queue_id, after_id LIMIT $3),
			dropped AS (
				DELETE FROM sluice.span WHERE ctid = ANY (ARRAY(
					SELECT place FROM step s WHERE messages = $4 AND (
						SELECT id FROM sluice.message WHERE queue_id = s.queue_id AND id > s.after_id AND id <= s.last_id ORDER BY id LIMIT 1) IS NULL)))
			SELECT queue_id, after_id FROM step`, queue, after, step, spanSize)
		tag, err := pgx.ForEachRow(rows, []any{&queue, &after}, func() error { return nil })
		if err != nil || tag.RowsAffected() < step {
			return err
		}
	}
}

// An idQuery reads ids of one queue in order, from one index.
type idQuery struct {
	queue QueueID
	// The ids lie between above and below. A below of 0 is no bound.
	above, below int64
	newestFirst  bool
	limit        int
	// times, if it has any, leaves out the spans that have no message of its times. The rest of it is ignored.
	times Filter
}

// sql returns a statement that selects columns from the rows c of from, which
// has the columns queue_id and id. The arguments of from start at $5.
func (q idQuery) sql(columns, from string, fromArgs ...any) (string, []any) {
	below, order := q.below, "ASC"
	if below == 0 {
		below = math.MaxInt64
	}
	if q.newestFirst {
		order = "DESC"
	}
	args := append([]any{int32(q.queue), q.above, below, q.limit}, fromArgs...)
	between := func(above, below string) string {
		return `SELECT ` + columns + ` FROM ` + from + ` c WHERE queue_id = $1 AND id > ` + above + ` AND id < ` + below + ` ORDER BY id ` + order + ` LIMIT $4`
	}
	if q.times.Since.IsZero() && q.times.Until.IsZero() {
		return between(`$2`, `$3`), args
	}

	since, until := fmt.Sprintf("$%d::timestamptz", len(args)+1), fmt.Sprintf("$%d::timestamptz", len(args)+2)
	args = append(args, nullTime(q.times.Since), nullTime(q.times.Until))
	spans := `(
		SELECT after_id AS above, last_id + 1 AS below FROM sluice.span
		WHERE queue_id = $1 AND after_id < $3::bigint
		  AND after_id >= coalesce((SELECT after_id FROM sluice.span WHERE queue_id = $1 AND after_id <= $2::bigint ORDER BY after_id DESC LIMIT 1), 0)
		  AND latest >= coalesce(` + since + `, '-infinity') AND earliest < coalesce(` + until + `, 'infinity')
		ORDER BY after_id ` + order + `)`
	const rest = `(SELECT coalesce((SELECT last_id FROM sluice.span WHERE queue_id = $1 ORDER BY after_id DESC LIMIT 1), 0) AS above, $3::bigint AS below)`
	ranges := spans + ` UNION ALL ` + rest
	if q.newestFirst {
		ranges = rest + ` UNION ALL ` + spans
	}
	return `SELECT c.* FROM (` + ranges + ` OFFSET 0) r, LATERAL (` + between(`greatest(r.above, $2)`, `least(r.below, $3)`) + `) c LIMIT $4`, args
}
