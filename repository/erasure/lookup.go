package erasure

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// An address says where a message is stored.
type address struct {
	Queue record.QueueID `json:"queue"`
	ID    int64          `json:"id"`
}

// lookUp returns the next messages after an address that have the request's value in its field, by queue and id.
func lookUp(ctx context.Context, from pg.Querier, r record.ErasureRequest, after address, limit int) ([]address, error) {
	rows, _ := from.Query(ctx, `
		SELECT q.id, f.message_id FROM sluice.queue q, LATERAL (
			SELECT message_id FROM sluice.field
			WHERE value = $2 AND queue_id = q.id AND name = $1 AND message_id > CASE WHEN q.id = $3 THEN $4::bigint ELSE 0 END
			ORDER BY message_id LIMIT $5) f
		WHERE q.id >= $3 ORDER BY q.id, f.message_id LIMIT $5`, r.Field, record.IndexText(r.Value), int32(after.Queue), after.ID, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[address])
}
