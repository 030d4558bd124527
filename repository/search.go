package repository

import (
	"context"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Search returns the newest messages, in any queue, whose id, trace id,
// source id or any declared field is exactly term. The source id of a message
// that was split on arrival finds its first part.
func (db *DB) Search(ctx context.Context, term string, limit int) ([]Summary, error) {
	id, _ := strconv.ParseInt(term, 10, 64) // no message has the id that a failure gives
	var trace *[16]byte
	if raw, err := hex.DecodeString(strings.ReplaceAll(term, "-", "")); err == nil && len(raw) == 16 {
		trace = (*[16]byte)(raw)
	}
	// The recursion skips from one queue and field name to the next, so a common value costs no more than a rare one.
	rows, _ := db.desk.Query(ctx, `
		WITH RECURSIVE place AS (
			(SELECT queue_id, name FROM sluice.field WHERE value = $1 ORDER BY queue_id, name LIMIT 1)
			UNION ALL
			SELECT f.* FROM place p, LATERAL (
				SELECT * FROM (
					(SELECT queue_id, name FROM sluice.field WHERE value = $1 AND queue_id = p.queue_id AND name > p.name ORDER BY name LIMIT 1)
					UNION ALL
					(SELECT queue_id, name FROM sluice.field WHERE value = $1 AND queue_id > p.queue_id ORDER BY queue_id, name LIMIT 1)) n
				LIMIT 1) f)
		SELECT p.queue_id, f.message_id FROM place p, LATERAL (
			SELECT message_id FROM sluice.field WHERE value = $1 AND queue_id = p.queue_id AND name = p.name
			ORDER BY message_id DESC LIMIT $4) f
		UNION SELECT q.id, $2 FROM sluice.queue q WHERE (SELECT true FROM sluice.message WHERE queue_id = q.id AND id = $2)
		UNION (SELECT queue_id, id FROM sluice.message WHERE trace_id = $3 ORDER BY received_at DESC LIMIT $4)
		UNION SELECT a.* FROM unnest(ARRAY[$1, $5]) AS u (id), LATERAL (
			SELECT queue_id, message_id FROM sluice.arrival
			WHERE hashtextextended(source_id, 0) = hashtextextended(u.id, 0) AND source_id = u.id AND NOT orphan OFFSET 0) a
		ORDER BY 2 DESC LIMIT $4`, Label(term), id, trace, limit, PartID(Label(term), 0))
	var queues []QueueID
	var ids []int64
	var queue QueueID
	if _, err := pgx.ForEachRow(rows, []any{&queue, &id}, func() error {
		queues, ids = append(queues, queue), append(ids, id)
		return nil
	}); err != nil {
		return nil, err
	}
	return db.Summaries(ctx, queues, ids)
}
