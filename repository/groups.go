package repository

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/cause"
)

// A Failure is an errored message, with the start of its reason.
type Failure struct {
	ID             int64
	Device, Reason string
	At             time.Time
}

// Failures calls each for a queue's newest errors below an id, or of all if that is 0.
func (db *DB) Failures(ctx context.Context, queue QueueID, below int64, limit int, each func(Failure)) error {
	if below == 0 {
		below = math.MaxInt64
	}
	rows, _ := db.desk.Query(ctx, `
		SELECT id, sluice.device_name((SELECT device_names FROM sluice.queue WHERE id = $1), device),
		       CASE WHEN id <= (SELECT unreviewed FROM sluice.queue WHERE id = $1) THEN `+unreviewedReasonSQL+` ELSE left(reason, $4) END,
		       settled_at FROM sluice.outcome
		WHERE state = 'errored' AND queue_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, int32(queue), below, limit, cause.Reads)
	var f Failure
	_, err := pgx.ForEachRow(rows, []any{&f.ID, &f.Device, &f.Reason, &f.At}, func() error {
		each(f)
		return nil
	})
	return err
}
