package messages

import (
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

const splitColumns = `id, queue_id, message_id, trace_id, file_name, hops, restricted, parts, stored`

func hasSplit(m *record.Message) bool { return m.PartOf != nil || m.Split != nil }

// writeSplits writes the CTEs that record the splits of the new messages. A split gets its row with its first new
// message, which is a part or the divided message itself. So a redelivery adds nothing.
//
// The column nth is a split's position in the arrays, from 1. It is negated for the divided message.
func (s *insertStatement) writeSplits() {
	if !s.anyRow(hasSplit) {
		return
	}
	var splits []*record.Split
	positions := map[[16]byte]int32{}
	positionOf := func(split *record.Split) int32 {
		if positions[split.ID] == 0 {
			splits = append(splits, split)
			positions[split.ID] = int32(len(splits))
		}
		return positions[split.ID]
	}
	nth := pg.Column(s.rows, func(m *record.Message) int32 {
		switch {
		case m.PartOf != nil:
			return positionOf(m.PartOf)
		case m.Split != nil:
			return -positionOf(m.Split)
		}
		return 0
	})
	s.write(`, grouped AS MATERIALIZED (
		SELECT abs(nth) AS nth, count(*) FILTER (WHERE nth > 0) AS stored, min(id) FILTER (WHERE nth < 0) AS divided,
		       min(id) FILTER (WHERE nth > 0) AS first_id, max(id) FILTER (WHERE nth > 0) AS last_id
		FROM (SELECT unnest(ids) AS id, unnest(`, s.param(nth, "int[]"), `) AS nth FROM ids) u
		WHERE id > 0 AND nth <> 0 GROUP BY 1),`)
	id := splitValue(s, splits, "uuid", func(split *record.Split) [16]byte { return split.ID })
	s.write(`
	part_range AS (
		INSERT INTO sluice.part_range (queue_id, first_id, last_id, split_id)
		SELECT $1, first_id, last_id, `, id, ` FROM grouped WHERE stored > 0),
	split AS (
		INSERT INTO sluice.split AS s (`+splitColumns+`)
		SELECT `, id, `, $1, coalesce(divided, `,
		splitValue(s, splits, "bigint", func(split *record.Split) int64 { return split.Message }), `), `,
		splitValue(s, splits, "uuid", func(split *record.Split) [16]byte { return split.TraceID }), `, `,
		splitValue(s, splits, "text", func(split *record.Split) string { return split.FileName }), `, `,
		splitValue(s, splits, "int", func(split *record.Split) int32 { return split.Hops }), `, `,
		splitValue(s, splits, "bool", func(split *record.Split) bool { return split.Restricted }), `, `,
		splitValue(s, splits, "bigint", func(split *record.Split) int64 { return split.Parts }), `, stored FROM grouped
		ON CONFLICT (id) DO UPDATE SET stored = s.stored + excluded.stored, stored_at = now(), completed_at = NULL)`)
}

// splitValue adds an argument with one value for each split, and returns the expression for the value at nth.
func splitValue[V any](s *insertStatement, splits []*record.Split, kind string, pick func(*record.Split) V) string {
	return "(" + s.param(pg.Column(splits, pick), kind+"[]") + ")[nth]"
}

// splitsStatement returns a statement that records the splits of messages whose ids are known. It is empty if they have none.
func splitsStatement(queue record.QueueID, rows []*record.Message, ids []int64) (sql string, args []any) {
	if !slices.ContainsFunc(rows, hasSplit) {
		return "", nil
	}
	s := &insertStatement{rows: rows, args: []any{int32(queue)}}
	s.write(`WITH ids AS (SELECT `, s.param(ids, "bigint[]"), ` AS ids)`)
	s.writeSplits()
	s.write(` SELECT`)
	return string(s.sql), s.args
}

// addEmptySplit adds the statement that records a split without parts, of a message that is stored already.
func addEmptySplit(batch *pgx.Batch, s *record.Split) {
	batch.Queue(`INSERT INTO sluice.split (`+splitColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, 0, 0)`,
		s.ID, int32(s.Queue), s.Message, s.TraceID, s.FileName, s.Hops, s.Restricted)
}
