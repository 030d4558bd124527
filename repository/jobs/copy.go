package jobs

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
	"github.com/sluice-engine/sluice/repository/messages"
)

// ReadForCopy reads those of a step's messages that can be copied. If they exceed [stepBytes], it returns a shorter
// step.
func ReadForCopy(ctx context.Context, db *repository.DB, s Step) (Step, []record.Message, error) {
	rows, _ := db.Work.Query(ctx, `
		SELECT m.id, m.trace_id, m.key, CASE WHEN earlier < $5 THEN m.meta ELSE '' END, CASE WHEN earlier < $5 THEN `+fragment.BodySQL+` END,
		       m.ahead, m.restricted FROM (
			SELECT m.*, sum(m.weight) OVER (ROWS UNBOUNDED PRECEDING) - m.weight AS earlier
			FROM unnest($2::bigint[]) AS u (id), LATERAL (
				SELECT id, queue_id, trace_id, key, meta, body, ahead, restricted, size, size + octet_length(meta) AS weight
				FROM sluice.message m
				WHERE queue_id = $1 AND id = u.id AND body IS NOT NULL AND (
					SELECT state::text = ANY ($3) AND settled_at <= $4 AND replaced_by IS NULL FROM `+fragment.RunOfSQL+` o)
				OFFSET 0) m) m`,
		int32(s.job.QueueID), s.ids, s.job.States(), s.job.Cutoff(), stepBytes)
	originals, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (m record.Message, err error) {
		err = row.Scan(&m.ID, &m.TraceID, &m.Key, &m.Meta, &m.Body, &m.RunsPreQueue, &m.Restricted)
		return m, err
	})
	if n := slices.IndexFunc(originals, func(o record.Message) bool { return o.Body == nil }); n >= 0 {
		return s.Before(originals[n].ID), originals[:n], err
	}
	return s, originals, err
}

// StoreCopies is [messages.Store] in one commit with the job's progress, so each copy is
// made exactly once. For a move, that commit also settles the originals.
func StoreCopies(ctx context.Context, db *repository.DB, s Step, in *messages.Insert) error {
	var batch pgx.Batch
	if len(in.Messages) > 0 {
		messages.AddLocks(&batch, []*messages.Insert{in})
		if s.job.Action == record.Move {
			s.addMoveOut(&batch, in.Messages)
		}
		messages.AddInsert(db, &batch, in)
	}
	// A copy that was split has several parts. They are adjacent, and count as one message.
	parents := pg.Column(in.Messages, func(m *record.Message) int64 { return m.Parent })
	s.addAudit(&batch, in.Queue, parents)
	s.addProgress(&batch, len(slices.Compact(parents)))
	if len(in.Messages) > 0 {
		s.addQueued(&batch, in.Queue, insertedSQL, len(in.Messages))
	}
	return repository.TranslateError(db.Send(ctx, &batch))
}
