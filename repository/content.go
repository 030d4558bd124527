package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Content is a message's body and metadata as they were received.
type Content struct {
	// Body is nil if it was erased.
	Body []byte
	Meta string
	// Ahead says that the devices ahead of the queue are part of the message's way.
	Ahead bool
}

// Contents returns the content of those of the messages that are stored, by id.
func (db *DB) Contents(ctx context.Context, queue QueueID, ids []int64) (map[int64]Content, error) {
	rows, _ := db.desk.Query(ctx, `SELECT m.id, `+bodySQL+`, m.meta, m.ahead FROM unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m`, int32(queue), ids)
	contents := make(map[int64]Content, len(ids))
	var id int64
	var c Content
	_, err := pgx.ForEachRow(rows, []any{&id, &c.Body, &c.Meta, &c.Ahead}, func() error {
		contents[id] = c
		return nil
	})
	return contents, err
}
