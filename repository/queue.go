package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Register returns the id of a queue, which it makes on first use. It is for work on a queue without a channel file.
func (db *DB) Register(ctx context.Context, channel, name string) (id QueueID, err error) {
	var batch pgx.Batch
	batch.Queue(`
		WITH made AS (
			INSERT INTO sluice.queue (channel_id, device_id, channel, name)
			SELECT $1, $2, $1, $2 WHERE NOT EXISTS (SELECT FROM sluice.queue WHERE channel = $1 AND name = $2)
			ON CONFLICT DO NOTHING RETURNING id)
		INSERT INTO sluice.total (queue_id) SELECT id FROM made`, channel, name)
	batch.Queue(`SELECT id FROM sluice.queue WHERE channel = $1 AND name = $2`, channel, name).
		QueryRow(func(row pgx.Row) error { return row.Scan(&id) })
	err = db.send(ctx, &batch)
	return id, err
}

// A Pause is who stopped a queue or a key, when and why.
type Pause struct {
	At         time.Time
	By, Reason string
}

// QueueStatus is a queue's stored state.
type QueueStatus struct {
	Counts Counts
	// Owner is the name of the node that dispatches the queue, if one does.
	Owner string
	// Pause is nil unless the queue is paused.
	Pause *Pause
	// Stop is nil unless the queue's channel is stopped, and SourcePause unless that channel's source is paused.
	Stop, SourcePause *Pause
	// Head is the id of the first message that is queued, or 0.
	Head int64
	// HeldKeys and PausedKeys count the keys that an error holds and that are paused, up to [MaxKeys].
	HeldKeys, PausedKeys int
	// NextDue is when the first delayed message returns, or zero.
	NextDue time.Time
}

// Statuses returns the state of each of the queues.
func (db *DB) Statuses(ctx context.Context, queues []QueueID) (map[QueueID]QueueStatus, error) {
	rows, _ := db.desk.Query(ctx, `
		SELECT q.id, coalesce((SELECT name FROM sluice.node WHERE id = q.owner), ''), q.paused_at, q.paused_by, q.pause_reason,
		       CASE WHEN c.queued > 0 THEN (SELECT id FROM sluice.pending WHERE queue_id = q.id AND NOT delayed ORDER BY id LIMIT 1) ELSE 0 END,
		       CASE WHEN c.delayed > 0 THEN (SELECT due_at FROM sluice.pending WHERE queue_id = q.id AND delayed ORDER BY due_at LIMIT 1) END,
		       (SELECT count(*) FROM (SELECT DISTINCT held_key FROM sluice.outcome WHERE queue_id = q.id AND held_key IS NOT NULL LIMIT $2) k),
		       (SELECT count(*) FROM (SELECT FROM sluice.paused_key WHERE queue_id = q.id LIMIT $2) k),
		       stop.halted_at, coalesce(stop.halted_by, ''), coalesce(stop.reason, ''),
		       source.halted_at, coalesce(source.halted_by, ''), coalesce(source.reason, ''), c.*
		FROM sluice.queue q
		LEFT JOIN sluice.halt stop ON stop.channel = q.channel_id AND stop.part = 'channel'
		LEFT JOIN sluice.halt source ON source.channel = q.channel_id AND source.part = 'source',
		LATERAL `+countsOfQueue+` c WHERE q.id = ANY ($1)`, queues, MaxKeys)
	statuses := make(map[QueueID]QueueStatus, len(queues))
	var id QueueID
	var s QueueStatus
	var pause, stop, source pauseRow
	var due *time.Time
	targets := append([]any{&id, &s.Owner, &pause.at, &pause.by, &pause.reason, &s.Head, &due, &s.HeldKeys, &s.PausedKeys,
		&stop.at, &stop.by, &stop.reason, &source.at, &source.by, &source.reason}, s.Counts.targets()...)
	_, err := pgx.ForEachRow(rows, targets, func() error {
		s.Pause, s.NextDue = pause.get(), zeroTime(due)
		s.Stop, s.SourcePause = stop.get(), source.get()
		statuses[id] = s
		return nil
	})
	return statuses, err
}

// Paused reports whether a queue is paused, or its channel stopped.
func (db *DB) Paused(ctx context.Context, queue QueueID) (paused bool, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT paused_at IS NOT NULL OR `+stoppedChannelSQL+` FROM sluice.queue q WHERE id = $1`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&paused) })
	err = db.send(ctx, &batch)
	return paused, err
}

// announceSQL ends an update of the queue $1: it tells the owner, and gives the new revision.
const announceSQL = ` revision = revision + 1 WHERE id = $1 RETURNING revision, pg_notify('` + hintChannel + `', id::text)`

// rereadSQL asks the owner of the queue $1 to read the keys $2 again. A long list becomes "all".
const rereadSQL = `UPDATE sluice.queue SET
	reread = CASE WHEN cardinality(reread) + cardinality($2::text[]) > 100 THEN '{""}' ELSE reread || $2 END,` + announceSQL

// Pause stops a queue's processing, and returns its new revision. A queue
// that is paused already keeps its first pause.
func (db *DB) Pause(ctx context.Context, queue QueueID, by, reason string) (revision int64, err error) {
	err = db.desk.QueryRow(ctx, `
		UPDATE sluice.queue SET paused_at = coalesce(paused_at, now()),
			paused_by = CASE WHEN paused_at IS NULL THEN $2 ELSE paused_by END,
			pause_reason = CASE WHEN paused_at IS NULL THEN $3 ELSE pause_reason END,`+announceSQL,
		int32(queue), text(by), text(reason)).Scan(&revision, nil)
	return revision, err
}

// Resume ends a queue's pause, and returns its new revision.
func (db *DB) Resume(ctx context.Context, queue QueueID) (revision int64, err error) {
	err = db.desk.QueryRow(ctx, `UPDATE sluice.queue SET paused_at = NULL, paused_by = '', pause_reason = '',`+announceSQL,
		int32(queue)).Scan(&revision, nil)
	return revision, err
}
