package messages

import (
	"context"
	"maps"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// rangesHead + "TABLE WHERE" + rangesTail is a FROM clause. It gives the table's rows for the queue $1 whose ids are
// in the [idRanges] that begin at $2 and end at $3. More conditions can follow the WHERE, each with an AND.
const (
	rangesHead = ` FROM unnest($2::bigint[], $3::bigint[]) AS u (first, last), LATERAL (SELECT * FROM `
	rangesTail = ` queue_id = $1 AND id BETWEEN u.first AND u.last OFFSET 0) r`
)

// Load reads the messages that refs point to, and returns those that are still queued, by id. A message's Body is nil
// if it has a FinalBody.
//
// If a ref says that its message is fresh, Load trusts it and reads no progress for it.
func Load(ctx context.Context, db *repository.DB, queue record.QueueID, refs []record.Ref) (map[int64]*record.Message, error) {
	loaded := make(map[int64]*record.Message, len(refs))
	all := make([]record.Message, len(refs))
	var touched []idVersion
	for i, ref := range refs {
		all[i] = record.Message{
			ID: ref.ID, Version: ref.Version, Size: ref.Size, Key: ref.Key, OrderRule: ref.OrderRule, FixPosition: ref.FixPosition,
		}
		loaded[ref.ID] = &all[i]
		if ref.Fresh {
			all[i].State = record.Queued
			all[i].Fresh = true
		} else {
			touched = append(touched, idVersion{id: ref.ID})
		}
	}
	// The content is read before the progress. If a message is still queued in the second read, its body cannot have
	// been erased before the first.
	var batch pgx.Batch
	ids := pg.Column(refs, func(ref record.Ref) idVersion { return idVersion{id: ref.ID} })
	addContentQuery(&batch, queue, rangesOf(ids), loaded)
	addPiecesQuery(&batch, queue, refs, loaded)
	if touched != nil {
		addProgressQuery(&batch, queue, rangesOf(touched), loaded)
	}
	err := db.Send(ctx, &batch)
	maps.DeleteFunc(loaded, func(_ int64, m *record.Message) bool {
		hasBody := m.Body != nil || m.FinalBody != nil
		return m.State != record.Queued || !hasBody
	})
	return loaded, err
}

// addContentQuery adds the query that fills in the loaded messages as they were received.
func addContentQuery(batch *pgx.Batch, queue record.QueueID, wanted idRanges, loaded map[int64]*record.Message) {
	var row record.Message
	pg.AddQuery(batch, `
		SELECT id, trace_id, received_at, coalesce(hops, 0), coalesce(copies, 0), restricted, final_restricted, source_id,
		       meta, body`+rangesHead+`sluice.message WHERE`+rangesTail,
		[]any{int32(queue), wanted.first, wanted.last},
		[]any{
			&row.ID, (*rawID)(&row.TraceID), &row.ReceivedAt, &row.Hops, &row.LoopFanOut,
			&row.Restricted, &row.FinalRestricted, &row.SourceID, &row.Meta, &row.Body,
		},
		func() {
			m := loaded[row.ID]
			m.TraceID = row.TraceID
			m.ReceivedAt = row.ReceivedAt
			m.QueuedAt = row.ReceivedAt
			m.Hops = row.Hops
			m.LoopFanOut = row.LoopFanOut
			m.Restricted = row.Restricted
			m.FinalRestricted = row.FinalRestricted
			m.SourceID = row.SourceID
			m.Meta = row.Meta
			m.Body = row.Body
		})
}

// progressSQL reads the progress of the queued messages of the queue $1 in the [idRanges] from $2 to $3.
var progressSQL = `SELECT w.* FROM unnest($2::bigint[], $3::bigint[]) AS u (first, last), LATERAL ` + fragment.Waiting{
	Queue: `$1`, Above: `u.first - 1`, Below: `u.last + 1`, Where: `NOT delayed`,
	Columns: `id, turn, size, key, order_rule, since, due_at, attempts, resends, failures, cancels, woken, device, reason, history,
		coalesce(meta, '') AS meta, body, coalesce(pace_job, 0) AS pace_job, coalesce(pace_gap, 0) AS pace_gap, woke_at,
		coalesce(doubt, '') AS doubt, fresh`,
}.SQL() + ` w`

// addProgressQuery adds the query that fills in the progress of those loaded messages that are still queued.
func addProgressQuery(batch *pgx.Batch, queue record.QueueID, wanted idRanges, loaded map[int64]*record.Message) {
	var row record.Message
	var due, woke pgtype.Timestamptz
	var doubts string
	pg.AddQuery(batch, progressSQL, []any{int32(queue), wanted.first, wanted.last},
		[]any{
			&row.ID, &row.Version, &row.Size, &row.Key, &row.OrderRule, &row.QueuedAt, &due, &row.Attempts, &row.Requeues, &row.Failures,
			&row.Cancels, &row.WasDelayed, &row.Device, &row.Reason, &row.History, &row.FinalMeta, &row.FinalBody,
			&row.Pace.Job, (*int64)(&row.Pace.Gap), &woke, &doubts, &row.Fresh,
		},
		func() {
			m := loaded[row.ID]
			row.State = record.Queued
			row.DueAt = due.Time
			row.WokeAt = woke.Time
			row.Doubt = doubt.Decode(doubts)
			row.FinalRestricted = m.FinalRestricted
			m.Version = row.Version
			m.Fresh = row.Fresh
			m.Size = row.Size
			m.Key = row.Key
			m.OrderRule = row.OrderRule
			m.Pace = row.Pace
			m.Progress = row.Progress
			if m.FinalBody != nil {
				m.Body = nil
			}
		})
}

// A rawID scans a uuid. It is faster than a plain [16]byte, for which the driver uses reflection.
type rawID [16]byte

func (id *rawID) ScanUUID(value pgtype.UUID) error {
	*id = value.Bytes
	return nil
}
