package upgrade

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
	"github.com/sluice-engine/sluice/repository/messages"
)

// The limits of one [ReadUnreviewed]. The last message may exceed reviewBytes.
const (
	reviewCount = 500
	reviewBytes = 8 << 20
)

// LastUnreviewedIDs returns the highest unreviewed id of each queue that has one. A message is unreviewed if it was stored
// before messages could be marked as restricted, and has not been checked for secrets since.
func LastUnreviewedIDs(ctx context.Context, db *repository.DB) (map[record.QueueID]int64, error) {
	last := map[record.QueueID]int64{}
	var queue record.QueueID
	var id int64
	var batch pgx.Batch
	pg.AddQuery(&batch, `SELECT id, unreviewed FROM sluice.queue WHERE unreviewed > 0`, nil, []any{&queue, &id}, func() { last[queue] = id })
	return last, db.Send(ctx, &batch)
}

// CountQueues returns how many queues the database has.
func CountQueues(ctx context.Context, db *repository.DB) (count int, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT count(*) FROM sluice.queue`).QueryRow(func(row pgx.Row) error { return row.Scan(&count) })
	err = db.Send(ctx, &batch)
	return count, err
}

// A ReviewScan asks for the next unreviewed messages of a queue, newest first.
type ReviewScan struct {
	Queue record.QueueID
	// Last is the highest id to read.
	Last int64
	// State is queued or delayed, or empty for all messages.
	State record.State
	// HasPreQueueDevices says that the queue may have devices before it. Those may have written the bodies that it stored
	// as received.
	HasPreQueueDevices bool
	// Suspects are the queues whose messages may contain a secret in any encoding. Clean are the other known queues.
	Suspects, Clean []record.QueueID
	// Partial says that there are unknown queues too.
	Partial bool
}

// UnreviewedMessage is a stored message with only the parts that devices may have written.
type UnreviewedMessage struct {
	record.Message
	// ThroughDevice says that the message came to its queue through a device. Only then are its Body and Meta read.
	ThroughDevice bool
	// FromSuspect says that the message descends from one in a suspect queue, or may descend from one in an unknown queue.
	FromSuspect bool
	// At is when the message reached its Device.
	At time.Time
}

// ReadUnreviewed returns the next messages of a scan. It returns none only at the end.
func ReadUnreviewed(ctx context.Context, db *repository.DB, s ReviewScan) ([]UnreviewedMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, repository.WorkTimeout)
	defer cancel()
	ids := `(SELECT id FROM sluice.message WHERE queue_id = $1 AND id <= $2 ORDER BY id DESC LIMIT $3)`
	if s.State.Waits() {
		waiting := fragment.Waiting{Queue: `$1`, Columns: `id`, Below: `$2::bigint + 1`, Where: `NOT delayed`, Limit: `$3`, NewestFirst: true}
		if s.State == record.Delayed {
			waiting.Where = `delayed`
		}
		ids = waiting.SQL()
	}
	rows, _ := db.Work.Query(ctx, `
		SELECT id, written, CASE WHEN written THEN `+fragment.BodySQL+` END, final_body, CASE WHEN written THEN meta ELSE '' END,
		       coalesce(final_meta, ''),
		       parent_id <> 0 AND (
		           WITH RECURSIVE ancestor (id) AS (
		               SELECT m.parent_id UNION
		               SELECT p.parent_id FROM ancestor a,
		               LATERAL (SELECT parent_id FROM sluice.message WHERE queue_id = ANY ($7::int[]) AND id = a.id OFFSET 0) p)
		           SELECT bool_and(a.id <> 0)
		                  AND ($8 OR bool_or(EXISTS (SELECT FROM sluice.message WHERE queue_id = ANY ($6::int[]) AND id = a.id OFFSET 0)))
		           FROM ancestor a),
		       state, device, coalesce(tried_at, received_at), reason, history FROM (
			SELECT m.*, s.body AS final_body, s.meta AS final_meta, s.state, s.device, s.tried_at, s.reason, s.history,
			       sum(w.weight) OVER (ORDER BY m.id DESC) - w.weight AS earlier
			FROM `+ids+` u,
			LATERAL (SELECT *, parent_id <> 0 OR NOT ahead AND $4 AS written FROM sluice.message
			WHERE queue_id = $1 AND id = u.id OFFSET 0) m,
			LATERAL `+fragment.ProgressRowSQL+` s,
			LATERAL (SELECT CASE WHEN m.written THEN m.size::bigint + octet_length(m.meta) ELSE 0 END
			                + coalesce(octet_length(s.body), 0) + coalesce(octet_length(s.meta), 0) + octet_length(s.history) AS weight) w) m
		WHERE earlier < $5 ORDER BY id DESC`, int32(s.Queue), s.Last, reviewCount, s.HasPreQueueDevices, reviewBytes, s.Suspects,
		s.Clean, s.Partial)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (m UnreviewedMessage, err error) {
		err = row.Scan(&m.ID, &m.ThroughDevice, &m.Body, &m.FinalBody, &m.Meta, &m.FinalMeta, &m.FromSuspect,
			&m.State, &m.Device, &m.At, &m.Reason, &m.History)
		return m, err
	})
}

// Restrict marks some of a queue's messages as restricted as they were received, and others in their final form.
func Restrict(ctx context.Context, db *repository.DB, queue record.QueueID, received, final []int64) error {
	if len(received)+len(final) == 0 {
		return nil
	}
	var batch pgx.Batch
	batch.Queue(`
		UPDATE sluice.message SET restricted = true WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = u.id AND NOT restricted)
			FROM unnest($2::bigint[]) AS u (id)))`, int32(queue), received)
	batch.Queue(messages.RestrictFinalSQL, int32(queue), final)
	return db.Send(ctx, &batch)
}

// A Rewrite is a new reason and history for a message that was read.
type Rewrite struct {
	Original        *UnreviewedMessage
	Reason, History string
}

// RewriteText stores the rewrites. It skips a message that has changed since it was read, and complete is then false.
func RewriteText(ctx context.Context, db *repository.DB, queue record.QueueID, rewrites []Rewrite) (complete bool, err error) {
	if len(rewrites) == 0 {
		return true, nil
	}
	const set = ` SET reason = $4, history = $5 WHERE queue_id = $1 AND id = $2 AND history = $3 AND `
	complete = true
	var batch pgx.Batch
	messages.AddUnpack(&batch, queue, pg.Column(rewrites, func(r Rewrite) int64 { return r.Original.ID }))
	for _, r := range rewrites {
		sql := `UPDATE sluice.outcome` + set + `state = $6::text::sluice.state AND earlier = 0`
		if r.Original.State.Waits() {
			sql = `UPDATE sluice.pending` + set + `delayed = ($6::text = 'delayed')`
		}
		query := batch.Queue(sql, int32(queue), r.Original.ID, r.Original.History, record.ValidText(r.Reason), r.History, string(r.Original.State))
		query.Exec(func(tag pgconn.CommandTag) error {
			complete = complete && tag.RowsAffected() == 1
			return nil
		})
	}
	err = db.Send(ctx, &batch)
	return complete, err
}

// RestrictOutages restricts to administrators the reasons for the outages of a channel's devices in the event log.
func RestrictOutages(ctx context.Context, db *repository.DB, channel string) error {
	var batch pgx.Batch
	batch.Queue(`
		UPDATE sluice.event SET attributes = attributes - 'reason' || jsonb_build_object(`+fragment.RestrictedReasonSQL+`,
		  attributes -> 'reason')
		WHERE channel = $1 AND kind = 'device.unhealthy' AND attributes ? 'reason'`, channel)
	return db.Send(ctx, &batch)
}

// MarkReviewed records that the queue's messages above an id have been checked for secrets.
func MarkReviewed(ctx context.Context, db *repository.DB, queue record.QueueID, above int64) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET unreviewed = $2 WHERE id = $1 AND unreviewed > $2`, int32(queue), above)
	return db.Send(ctx, &batch)
}
