package search

import (
	"context"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

// ByTerm returns the newest messages, in any queue, whose id, trace id, source id or any declared field is exactly
// term. If a message was split when it arrived, its source id finds its first part.
func ByTerm(ctx context.Context, db *repository.DB, term string, limit int) ([]record.Summary, error) {
	id, _ := strconv.ParseInt(term, 10, 64) // an invalid number gives an id that no message has
	var trace *[16]byte
	if raw, err := hex.DecodeString(strings.ReplaceAll(term, "-", "")); err == nil && len(raw) == 16 {
		trace = (*[16]byte)(raw)
	}
	// The recursion skips from one queue and field name to the next, so a common value costs no more than a rare one.
	rows, _ := db.Console.Query(ctx, `
		WITH RECURSIVE field_name AS (
			(SELECT queue_id, name FROM sluice.field WHERE value = $1 ORDER BY queue_id, name LIMIT 1)
			UNION ALL
			SELECT f.* FROM field_name p, LATERAL (
				SELECT * FROM (
					(SELECT queue_id, name FROM sluice.field WHERE value = $1 AND queue_id = p.queue_id AND name > p.name
					ORDER BY name LIMIT 1)
					UNION ALL
					(SELECT queue_id, name FROM sluice.field WHERE value = $1 AND queue_id > p.queue_id ORDER BY queue_id, name LIMIT 1)) n
				LIMIT 1) f)
		SELECT p.queue_id, f.message_id FROM field_name p, LATERAL (
			SELECT message_id FROM sluice.field WHERE value = $1 AND queue_id = p.queue_id AND name = p.name
			ORDER BY message_id DESC LIMIT $4) f
		UNION SELECT q.id, $2 FROM sluice.queue q WHERE (SELECT true FROM sluice.message WHERE queue_id = q.id AND id = $2)
		UNION (SELECT queue_id, id FROM sluice.message WHERE trace_id = $3 ORDER BY received_at DESC LIMIT $4)
		UNION SELECT a.* FROM unnest(ARRAY[$1, $5]) AS u (id), LATERAL (
			SELECT queue_id, message_id FROM sluice.arrival
			WHERE sluice.source_hash(source_id) = sluice.source_hash(u.id) AND source_id = u.id AND NOT orphan OFFSET 0) a
		ORDER BY 2 DESC LIMIT $4`, record.IndexText(term), id, trace, limit, record.PartID(record.IndexText(term), 0))
	var queues []record.QueueID
	var ids []int64
	var queue record.QueueID
	_, err := pgx.ForEachRow(rows, []any{&queue, &id}, func() error {
		queues = append(queues, queue)
		ids = append(ids, id)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return Summaries(ctx, db, queues, ids)
}
