package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"
)

// scanOpen is [scan] for a job that takes queued, delayed and errored messages
// together. It reads each state by its own index, and merges them by arrival.
func scanOpen(ctx context.Context, q querier, queue QueueID, s Scan) (all Found, err error) {
	covered := int64(math.MaxInt64)
	for _, s.State = range []State{Errored, Queued, Delayed} {
		f, err := scan(ctx, q, queue, s)
		if err != nil {
			return Found{}, err
		}
		if all.Messages = append(all.Messages, f.Messages...); f.Cursor != 0 {
			covered = min(covered, f.Cursor)
		}
	}
	slices.SortFunc(all.Messages, func(a, b Summary) int { return cmp.Compare(a.ID, b.ID) })
	// One that changed its state between two of the reads is there twice.
	all.Messages = slices.CompactFunc(all.Messages, func(a, b Summary) bool { return a.ID == b.ID })
	if len(all.Messages) > s.Limit {
		covered = min(covered, all.Messages[s.Limit-1].ID)
	}
	if covered != math.MaxInt64 {
		all.Cursor, all.Messages = covered, slices.DeleteFunc(all.Messages, func(m Summary) bool { return m.ID > covered })
	}
	return all, nil
}

// queueUnloaded adds the statements that let a commit take waiting messages
// from a queue. They fail with [ErrLoaded] while a living node has the queue.
// Otherwise they end any lease, so a frozen owner cannot settle later, and hold
// the queue's row, so no node takes it before the commit.
func queueUnloaded(batch *pgx.Batch, queue QueueID) {
	// The check is a statement of its own, to see a node that held the row until now.
	batch.Queue(`SELECT FROM sluice.queue WHERE id = $1 FOR UPDATE`, int32(queue))
	batch.Queue(`
		SELECT sluice.refuse('`+codeLoaded+`', 'a node has the queue') FROM sluice.queue q
		WHERE q.id = $1 AND EXISTS (SELECT FROM sluice.node n WHERE `+runsQueueSQL+`)`, int32(queue), silenceLimit)
	batch.Queue(`UPDATE sluice.queue SET owner = NULL, epoch = epoch + 1 WHERE id = $1`, int32(queue))
}

// giveUpWaiting makes errors of those of the messages that wait, for a purge in the same commit to take.
func giveUpWaiting(ctx context.Context, tx pgx.Tx, job Job, ids []int64) error {
	var batch pgx.Batch
	queueUnloaded(&batch, job.QueueID)
	batch.Queue(`
		WITH taken AS (
			DELETE FROM sluice.pending WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM sluice.pending WHERE queue_id = $1 AND `+delayedOrNot+` AND id = u.id) FROM unnest($2::bigint[]) AS u (id)))
			RETURNING id, size, delayed),
		outcome AS (
			INSERT INTO sluice.outcome (id, queue_id, settled_at, state, turn, attempts, resends, full_size, device, reason, history)
			SELECT id, $1, $3, 'errored', 0, 0, 0, 0, '', '', '' FROM taken)
		INSERT INTO sluice.tally (queue_id, queued, delayed, errored, bytes)
		SELECT $1, -count(*) FILTER (WHERE NOT delayed), -count(*) FILTER (WHERE delayed), count(*), -sum(size) FROM taken HAVING count(*) > 0`,
		int32(job.QueueID), ids, job.cutoff())
	return tx.SendBatch(ctx, &batch).Close()
}

// A Mover is a message that is to be moved, as it was received and as it will resume.
type Mover struct {
	Original
	// Ahead says that the devices ahead of the queue are part of its way.
	Ahead  bool
	Fields map[string]string
	// Resume has the Body and Meta of its resume point, and the name of its Device.
	Resume Progress
}

// Movers reads those of a step's messages that can be moved. Where they are large, it shortens the step.
func (db *DB) Movers(ctx context.Context, s Step) (Step, []Mover, error) {
	rows, _ := db.work.Query(ctx, `
		SELECT id, turn, trace_id, key, ahead, restricted, final_restricted, fields,
		       sluice.device_name((SELECT device_names FROM sluice.queue WHERE id = $1), device),
		       CASE WHEN fits THEN meta ELSE '' END, CASE WHEN fits THEN `+bodySQL+` END,
		       CASE WHEN fits THEN coalesce(later_meta, '') ELSE '' END, CASE WHEN fits THEN later_body END FROM (
			SELECT m.*, p.*, sum(w.weight) OVER (ROWS UNBOUNDED PRECEDING) - w.weight < $5 AS fits
			FROM unnest($2::bigint[]) AS u (id),
			LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id AND body IS NOT NULL OFFSET 0) m,
			LATERAL (
				SELECT turn, device, meta AS later_meta, body AS later_body FROM sluice.pending
				WHERE queue_id = $1 AND `+delayedOrNot+` AND id = u.id AND $3
				UNION ALL
				SELECT turn, device, meta, body FROM sluice.outcome WHERE state = 'errored' AND queue_id = $1 AND id = u.id AND settled_at <= $4
				LIMIT 1) p,
			LATERAL (SELECT m.size::bigint + octet_length(m.meta) + coalesce(octet_length(later_body), 0) + coalesce(octet_length(later_meta), 0) AS weight) w) m`,
		int32(s.job.QueueID), s.ids, s.job.Waiting, s.job.cutoff(), copyBytes)
	s.turns = map[int64]int32{}
	movers, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (m Mover, err error) {
		var turn int32
		var fields string
		err = row.Scan(&m.ID, &turn, &m.TraceID, &m.Key, &m.Ahead, &m.Restricted, &m.Resume.FinalRestricted, &fields,
			&m.Resume.Device, &m.Meta, &m.Body, &m.Resume.Meta, &m.Resume.Body)
		if s.turns[m.ID] = turn; err == nil && fields != "" {
			err = json.Unmarshal([]byte(fields), &m.Fields)
		}
		if s.job.FromTop {
			if m.Resume = (Progress{}); m.Ahead {
				m.Resume.Device = FromTop
			}
		}
		return m, err
	})
	if n := slices.IndexFunc(movers, func(m Mover) bool { return m.Body == nil }); n >= 0 {
		return s.Before(movers[n].ID), movers[:n], err
	}
	return s, movers, err
}

// moveOutSQL settles the messages $2 of the queue $1 as processed, as a
// hand-over does, unless one has had a turn since $3. With $6 it keeps nothing
// that could quote a body. It tells the owner of the keys that they held.
const moveOutSQL = `
	WITH waiting AS (
		DELETE FROM sluice.pending WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.pending WHERE queue_id = $1 AND ` + delayedOrNot + ` AND id = u.id AND turn = u.turn)
			FROM unnest($2::bigint[], $3::int[]) AS u (id, turn)))
		RETURNING *),
	failed AS (
		DELETE FROM sluice.outcome WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM sluice.outcome WHERE state = 'errored' AND queue_id = $1 AND id = u.id AND turn = u.turn)
			FROM unnest($2, $3) AS u (id, turn)))
		RETURNING *),
	outcome AS (
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, meta, body)
		SELECT id, $1, 'processed', turn + 1, attempts, resends, 0, '', $4,
		       CASE WHEN $6 THEN '' ELSE history END || $5, CASE WHEN NOT $6 THEN meta END, CASE WHEN NOT $6 THEN body END
		FROM (SELECT id, turn, attempts, resends, history, meta, body FROM waiting
		      UNION ALL SELECT id, turn, attempts, resends, history, meta, body FROM failed) t
		RETURNING 1),
	tally AS (
		INSERT INTO sluice.tally (queue_id, queued, delayed, bytes, errored, processed)
		SELECT $1, -count(*) FILTER (WHERE NOT delayed), -count(*) FILTER (WHERE delayed), -coalesce(sum(size), 0),
		       -(SELECT count(*) FROM failed), cardinality($2) FROM waiting),
	released AS (
		UPDATE sluice.queue SET reread = '{""}', revision = revision + 1
		WHERE id = $1 AND EXISTS (SELECT FROM failed WHERE held_key IS NOT NULL) RETURNING pg_notify('` + hintChannel + `', id::text))
	SELECT ` + refuseStale + ` WHERE (SELECT count(*) FROM outcome) <> cardinality($2)`

// queueMoveOut adds the statements that settle the messages whose successors are the arrivals.
func (s Step) queueMoveOut(batch *pgx.Batch, arrivals []*Arrival) {
	j, ids := s.job, column(arrivals, func(a *Arrival) int64 { return a.Parent })
	if j.Waiting {
		queueUnloaded(batch, j.QueueID)
	}
	batch.Queue(moveOutSQL, int32(j.QueueID), ids, column(ids, func(id int64) int32 { return s.turns[id] }), "moved to "+j.To, j.Entry, j.Erases)
	if j.Erases {
		batch.Queue(eraseSQL, int32(j.QueueID), ids)
	}
}
