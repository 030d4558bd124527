package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Work is a queued message with all that it takes to process it.
type Work struct {
	Ref      Ref
	TraceID  [16]byte
	Hops     int32
	SourceID string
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
		       p.since, m.trace_id, m.hops, m.source_id, m.meta, CASE WHEN p.body IS NULL THEN m.body END
		FROM unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.pending WHERE queue_id = $1 AND id = u.id AND NOT delayed OFFSET 0) p,
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m`, int32(queue), ids,
	).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			w := &Work{Progress: Progress{State: Queued}}
			var due *time.Time
			if err := rows.Scan(&w.Ref.ID, &w.Ref.Turn, &w.Ref.Size, &w.Ref.Key, &due, &w.Attempts, &w.Resends, &w.Failures,
				&w.Cancels, &w.Woken, &w.Device, &w.Reason, &w.History, &w.Progress.Meta, &w.Progress.Body,
				&w.Since, &w.TraceID, &w.Hops, &w.SourceID, &w.Meta, &w.Body); err != nil {
				return err
			}
			w.Ref.MetaSize, w.Ref.Extra, w.Ref.DueAt = int32(len(w.Meta)), w.Weight(), zeroTime(due)
			loaded[w.Ref.ID] = w
		}
		return rows.Err()
	})
	return loaded, db.send(ctx, &batch)
}

// Oldest returns the next waiting messages beyond an id, with no body or metadata.
func (db *DB) Oldest(ctx context.Context, queue QueueID, after int64, limit int) (oldest []*Work, err error) {
	var batch pgx.Batch
	batch.Queue(`
		SELECT id, turn, size, key, CASE WHEN delayed THEN 'delayed' ELSE 'queued' END, since, attempts, resends, history
		FROM ((SELECT * FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND id > $2 ORDER BY id LIMIT $3)
		      UNION ALL
		      (SELECT * FROM sluice.pending WHERE queue_id = $1 AND delayed AND id > $2 ORDER BY id LIMIT $3)) p
		ORDER BY id LIMIT $3`, int32(queue), after, limit,
	).Query(func(rows pgx.Rows) (err error) {
		oldest, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Work, error) {
			w := new(Work)
			return w, row.Scan(&w.Ref.ID, &w.Ref.Turn, &w.Ref.Size, &w.Ref.Key, &w.State, &w.Since, &w.Attempts, &w.Resends, &w.History)
		})
		return err
	})
	err = db.send(ctx, &batch)
	return oldest, err
}
