package jobs

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
	"github.com/sluice-engine/sluice/repository/messages"
)

// addUnloadedCheck adds the statements that must come before a commit takes waiting messages from a queue. They fail
// with [repository.ErrQueueLoaded] while a live node has the queue. Otherwise they end any lease, so a frozen owner cannot
// settle later, and lock the queue's row, so no node can take the queue before the commit.
func addUnloadedCheck(batch *pgx.Batch, queue record.QueueID) {
	// The check is a separate statement after the lock, so that it sees a node that had the row locked until now.
	batch.Queue(`SELECT FROM sluice.queue WHERE id = $1 FOR UPDATE`, int32(queue))
	batch.Queue(`
		SELECT sluice.refuse('`+fragment.CodeLoaded+`', 'a node has the queue') FROM sluice.queue q
		WHERE q.id = $1 AND EXISTS (SELECT FROM sluice.node n WHERE `+fragment.RunsQueueSQL+`)`, int32(queue), fragment.NodeTimeout)
	batch.Queue(`UPDATE sluice.queue SET owner = NULL, epoch = epoch + 1 WHERE id = $1`, int32(queue))
}

// failWaiting makes those of the messages that are waiting errored, so that a purge in the same commit can delete
// them.
func failWaiting(ctx context.Context, tx pgx.Tx, job record.Job, ids []int64) error {
	var batch pgx.Batch
	addUnloadedCheck(&batch, job.QueueID)
	messages.AddPendingRows(&batch, job.QueueID, ids)
	batch.Queue(`
		WITH taken AS (
			DELETE FROM sluice.pending WHERE ctid = ANY (ARRAY(
				SELECT `+fragment.PendingPlaceSQL(`id = u.id`)+`
				FROM unnest($2::bigint[]) AS u (id)))
			RETURNING id, size, delayed),
		outcome AS (
			INSERT INTO sluice.outcome (id, queue_id, settled_at, state, turn, attempts, resends, full_size, device, reason, history)
			SELECT id, $1, $3, 'errored', 0, 0, 0, 0, '', '', '' FROM taken)
		`+fragment.TallyEachSQL(`SELECT `+fragment.WaitingStateSQL+`, 'errored', size FROM taken`, fragment.ByOperator),
		int32(job.QueueID), ids, job.Cutoff())
	return tx.SendBatch(ctx, &batch).Close()
}

// ReadForMove reads those of a step's messages that can be moved, each with its resume point. Their Device is a name,
// and not an ID. If the messages exceed [stepBytes], it returns a shorter step.
func ReadForMove(ctx context.Context, db *repository.DB, s Step) (Step, []record.Message, error) {
	rows, _ := db.Work.Query(ctx, `
		SELECT id, turn, trace_id, key, ahead, restricted, final_restricted, fields,
		       sluice.device_name((SELECT device_names FROM sluice.queue WHERE id = $1), device),
		       CASE WHEN fits THEN meta ELSE '' END, CASE WHEN fits THEN `+fragment.BodySQL+` END,
		       CASE WHEN fits THEN coalesce(later_meta, '') ELSE '' END, CASE WHEN fits THEN later_body END FROM (
			SELECT m.*, p.*, sum(w.weight) OVER (ROWS UNBOUNDED PRECEDING) - w.weight < $5 AS fits
			FROM unnest($2::bigint[]) AS u (id),
			LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id AND body IS NOT NULL OFFSET 0) m,
			LATERAL (
				SELECT turn, device, meta AS later_meta, body AS later_body FROM `+fragment.ProgressRowSQL+` s
				WHERE $3 AND state IN ('queued', 'delayed') OR state = 'errored' AND tried_at <= $4) p,
			LATERAL (SELECT m.size::bigint + octet_length(m.meta)
			                + coalesce(octet_length(later_body), 0) + coalesce(octet_length(later_meta), 0) AS weight) w) m`,
		int32(s.job.QueueID), s.ids, s.job.Waiting, s.job.Cutoff(), stepBytes)
	s.versions = map[int64]int32{}
	movable, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (m record.Message, err error) {
		var version int32
		var fields string
		err = row.Scan(&m.ID, &version, &m.TraceID, &m.Key, &m.RunsPreQueue, &m.Restricted, &m.FinalRestricted, &fields,
			&m.Device, &m.Meta, &m.Body, &m.FinalMeta, &m.FinalBody)
		s.versions[m.ID] = version
		if err == nil && fields != "" {
			err = json.Unmarshal([]byte(fields), &m.Fields)
		}
		if s.job.FromTop {
			m.Progress = record.Progress{}
			if m.RunsPreQueue {
				m.Device = record.FromFirstDevice
			}
		}
		return m, err
	})
	if n := slices.IndexFunc(movable, func(m record.Message) bool { return m.Body == nil }); n >= 0 {
		return s.Before(movable[n].ID), movable[:n], err
	}
	return s, movable, err
}

// moveOutSQL settles the waiting or errored messages $2 of the queue $1 as processed, like messages that were handed
// over. It fails if one no longer has its version in $3 (the column turn). $4 is the reason, and $5 the entry for the
// history. With $6 it keeps nothing that could quote a body. If a message held its key, the owner is told to read all
// keys again.
var moveOutSQL = `
	WITH waiting AS (
		DELETE FROM sluice.pending WHERE ctid = ANY (ARRAY(
			SELECT ` + fragment.PendingPlaceSQL(`id = u.id AND turn = u.turn`) + `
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
	tally AS (` + fragment.TallyEachSQL(`
		SELECT `+fragment.WaitingStateSQL+`, 'processed', size FROM waiting
		UNION ALL SELECT 'errored', 'processed', 0 FROM failed`, fragment.ByOperator) + `),
	released AS (
		UPDATE sluice.queue SET reread = '{""}', revision = revision + 1
		WHERE id = $1 AND EXISTS (SELECT FROM failed WHERE held_key IS NOT NULL)
		RETURNING pg_notify('` + fragment.HintChannel + `', id::text))
	SELECT ` + fragment.RefuseStaleSQL + ` WHERE (SELECT count(*) FROM outcome) <> cardinality($2)`

// addMoveOut adds the statements that settle the originals of a move, which are the parents of the successors.
func (s Step) addMoveOut(batch *pgx.Batch, successors []*record.Message) {
	j := s.job
	ids := pg.Column(successors, func(m *record.Message) int64 { return m.Parent })
	if j.Waiting {
		addUnloadedCheck(batch, j.QueueID)
		messages.AddPendingRows(batch, j.QueueID, ids)
	}
	versions := pg.Column(ids, func(id int64) int32 { return s.versions[id] })
	batch.Queue(moveOutSQL, int32(j.QueueID), ids, versions, record.MovedReason+j.To, j.Entry, j.Erases)
	if j.Erases {
		batch.Queue(messages.EraseSQL, int32(j.QueueID), ids)
	}
}
