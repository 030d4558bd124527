package messages

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// Ids do not follow the time of receipt exactly: the nodes' clocks differ, and a message that waited for a quota is
// older than its neighbours. An index on the time would cost an entry for every message. So a queue's ids are divided
// into spans, and each span records its earliest and latest time. A time filter reads only the spans that overlap it,
// and the messages after the last span.
//
// A span never becomes wrong, since a queue's ids are committed in order and a message's time never changes. Missing
// spans only make a filter slower.

// spanSize is how many messages fill a span. Only a queue's last span has fewer.
const spanSize = 1000

// ExtendSpans adds up to [spanSize] new messages of each queue to its spans. It reports whether more may be left.
func ExtendSpans(ctx context.Context, db *repository.DB) (more bool, err error) {
	var batch pgx.Batch
	// Spans that a crash loses are built again, so the commit need not wait for the disk.
	batch.Queue(`SELECT pg_advisory_xact_lock($1, 0), set_config('synchronous_commit', 'off', true)`, fragment.LockSpans)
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
	err = db.Send(ctx, &batch)
	return more, err
}

// DropEmptySpans deletes the full spans whose messages have all been purged, in short steps.
func DropEmptySpans(ctx context.Context, db *repository.DB) error {
	const step = 200
	var queue int32
	var after int64
	for {
		rows, _ := db.Work.Query(ctx, `
			WITH step AS MATERIALIZED (
				SELECT ctid AS place, * FROM sluice.span WHERE (queue_id, after_id) > ($1, $2) ORDER BY queue_id, after_id LIMIT $3),
			dropped AS (
				DELETE FROM sluice.span WHERE ctid = ANY (ARRAY(
					SELECT place FROM step s WHERE messages = $4 AND (
						SELECT id FROM sluice.message WHERE queue_id = s.queue_id AND id > s.after_id AND id <= s.last_id
						ORDER BY id LIMIT 1) IS NULL)))
			SELECT queue_id, after_id FROM step`, queue, after, step, spanSize)
		tag, err := pgx.ForEachRow(rows, []any{&queue, &after}, func() error { return nil })
		if err != nil || tag.RowsAffected() < step {
			return err
		}
	}
}
