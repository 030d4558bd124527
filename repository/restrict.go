package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// These say whether the message m, of the queue q and with the standing s, is restricted.
const (
	restrictedSQL      = `(m.restricted OR m.id <= q.unreviewed AND (m.parent_id <> 0 OR NOT m.ahead))`
	finalRestrictedSQL = `(` + restrictedSQL + ` OR m.final_restricted OR m.id <= q.unreviewed AND (s.body IS NOT NULL OR s.meta IS NOT NULL))`
)

// The reason of a settled message is not shown until it is reviewed. Waiting messages are reviewed before a node starts.
const (
	unreviewedTextSQL   = `(m.id <= q.unreviewed AND s.state NOT IN ('queued', 'delayed'))`
	unreviewedReasonSQL = `'the reason is still being checked for secrets'`
	reasonSQL           = `CASE WHEN s.reason <> '' AND ` + unreviewedTextSQL + ` THEN ` + unreviewedReasonSQL + ` ELSE s.reason END`
)

// restrictedReasonSQL names the attribute of an event that only administrators may read.
const restrictedReasonSQL = `'restricted_reason'::text`

// One read of unreviewed messages takes at most this much. A single message may pass the bytes.
const (
	reviewCount = 500
	reviewBytes = 8 << 20
)

// Unreviewed returns, for each queue with messages that were stored before there
// was a restricted mark and have not been checked for secrets, the highest such id.
func (db *DB) Unreviewed(ctx context.Context) (map[QueueID]int64, error) {
	last := map[QueueID]int64{}
	var queue QueueID
	var id int64
	var batch pgx.Batch
	queueEach(&batch, `SELECT id, unreviewed FROM sluice.queue WHERE unreviewed > 0`, nil, []any{&queue, &id}, func() { last[queue] = id })
	return last, db.send(ctx, &batch)
}

// CountQueues returns how many queues the database has.
func (db *DB) CountQueues(ctx context.Context) (count int, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT count(*) FROM sluice.queue`).QueryRow(func(row pgx.Row) error { return row.Scan(&count) })
	err = db.send(ctx, &batch)
	return count, err
}

// A ReviewScan asks for the next unreviewed messages of a queue, newest first.
type ReviewScan struct {
	Queue QueueID
	// Last is the highest id to read.
	Last int64
	// State is queued or delayed, or empty for all messages.
	State State
	// DevicesAhead says that the queue may have devices ahead of it, which write what it stores as received.
	DevicesAhead bool
	// Suspects are the queues whose messages may hold a secret in any encoding, and Clean the other known ones.
	Suspects, Clean []QueueID
	// Partial says that there are unknown queues too.
	Partial bool
}

// Written is what devices may have written of a stored message. The rest is left empty.
type Written struct {
	ID int64
	// Received says that the message came to its queue through a device.
	Received        bool
	Body, FinalBody []byte
	Meta, FinalMeta string
	// FromSuspect says that the message descends from one in a suspect queue, or may descend from one in an unknown queue.
	FromSuspect bool
	State       State
	// Device is where the message resumes or ended, and At is when it got there.
	Device          string
	At              time.Time
	Reason, History string
}

// ReadWritten returns some messages, and none only at the end.
func (db *DB) ReadWritten(ctx context.Context, s ReviewScan) ([]Written, error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	from := `sluice.message WHERE`
	switch s.State {
	case Queued:
		from = `sluice.pending WHERE NOT delayed AND`
	case Delayed:
		from = `sluice.pending WHERE delayed AND`
	}
	rows, _ := db.work.Query(ctx, `
		SELECT id, written, CASE WHEN written THEN `+bodySQL+` END, final_body, CASE WHEN written THEN meta ELSE '' END, coalesce(final_meta, ''),
		       parent_id <> 0 AND (
		           WITH RECURSIVE ancestor (id) AS (
		               SELECT m.parent_id UNION
		               SELECT p.parent_id FROM ancestor a, LATERAL (SELECT parent_id FROM sluice.message WHERE queue_id = ANY ($7::int[]) AND id = a.id OFFSET 0) p)
		           SELECT bool_and(a.id <> 0) AND ($8 OR bool_or(EXISTS (SELECT FROM sluice.message WHERE queue_id = ANY ($6::int[]) AND id = a.id OFFSET 0)))
		           FROM ancestor a),
		       state, device, coalesce(tried_at, received_at), reason, history FROM (
			SELECT m.*, s.body AS final_body, s.meta AS final_meta, s.state, s.device, s.tried_at, s.reason, s.history,
			       sum(w.weight) OVER (ORDER BY m.id DESC) - w.weight AS earlier
			FROM (SELECT id FROM `+from+` queue_id = $1 AND id <= $2 ORDER BY id DESC LIMIT $3) u,
			LATERAL (SELECT *, parent_id <> 0 OR NOT ahead AND $4 AS written FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m,
			LATERAL `+standingSQL+` s,
			LATERAL (SELECT CASE WHEN m.written THEN m.size::bigint + octet_length(m.meta) ELSE 0 END
			                + coalesce(octet_length(s.body), 0) + coalesce(octet_length(s.meta), 0) + octet_length(s.history) AS weight) w) m
		WHERE earlier < $5 ORDER BY id DESC`, int32(s.Queue), s.Last, reviewCount, s.DevicesAhead, reviewBytes, s.Suspects, s.Clean, s.Partial)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Written])
}

// Restrict marks some of a queue's messages as restricted as they were received, and others in their final form.
func (db *DB) Restrict(ctx context.Context, queue QueueID, received, final []int64) error {
	if len(received)+len(final) == 0 {
		return nil
	}
	var batch pgx.Batch
	batch.Queue(`
		UPDATE sluice.message SET restricted = true WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.message WHERE queue_id = $1 AND id = u.id AND NOT restricted)
			FROM unnest($2::bigint[]) AS u (id)))`, int32(queue), received)
	batch.Queue(restrictFinalSQL, int32(queue), final)
	return db.send(ctx, &batch)
}

// A Rewrite gives a message that was read another reason and history.
type Rewrite struct {
	Was             *Written
	Reason, History string
}

// RewriteText stores the rewrites. It leaves out a message that has changed since it was read, and reports whether none had.
func (db *DB) RewriteText(ctx context.Context, queue QueueID, rewrites []Rewrite) (complete bool, err error) {
	if len(rewrites) == 0 {
		return true, nil
	}
	const set = ` SET reason = $4, history = $5 WHERE queue_id = $1 AND id = $2 AND history = $3 AND `
	complete = true
	var batch pgx.Batch
	for _, r := range rewrites {
		sql := `UPDATE sluice.outcome` + set + `state = $6::text::sluice.state`
		if r.Was.State.Waits() {
			sql = `UPDATE sluice.pending` + set + `delayed = ($6::text = 'delayed')`
		}
		batch.Queue(sql, int32(queue), r.Was.ID, r.Was.History, text(r.Reason), r.History, string(r.Was.State)).Exec(func(tag pgconn.CommandTag) error {
			complete = complete && tag.RowsAffected() == 1
			return nil
		})
	}
	err = db.send(ctx, &batch)
	return complete, err
}

// RestrictOutages leaves to administrators the reasons that a channel's devices gave for their outages in the event log.
func (db *DB) RestrictOutages(ctx context.Context, channel string) error {
	var batch pgx.Batch
	batch.Queue(`
		UPDATE sluice.event SET attributes = attributes - 'reason' || jsonb_build_object(`+restrictedReasonSQL+`, attributes -> 'reason')
		WHERE channel = $1 AND kind = 'device.unhealthy' AND attributes ? 'reason'`, channel)
	return db.send(ctx, &batch)
}

// Reviewed records that the queue's messages above an id have their marks.
func (db *DB) Reviewed(ctx context.Context, queue QueueID, above int64) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET unreviewed = $2 WHERE id = $1 AND unreviewed > $2`, int32(queue), above)
	return db.send(ctx, &batch)
}
