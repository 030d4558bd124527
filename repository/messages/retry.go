package messages

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Horizon is a position in the list of a queue's retries, which is sorted by due time and then by id.
type Horizon struct {
	At time.Time
	ID int64
}

// Covers reports whether a message's next attempt is at the horizon or before it.
func (h Horizon) Covers(ref record.Ref) bool {
	due := ref.DueAt.Truncate(time.Microsecond)
	at := h.At.Truncate(time.Microsecond)
	if due.Equal(at) {
		return ref.ID <= h.ID
	}
	return due.Before(at)
}

// beyondHorizonSQL is true if the message p, or an earlier one of its key, waits for a retry beyond the [Horizon]
// whose time is $6 and whose id is $7. The expression key || ” selects the index of retries, and not that of all
// keys.
const beyondHorizonSQL = `$6::timestamptz IS NOT NULL AND ((p.due_at, p.id) > ($6, $7::bigint) OR p.key <> '' AND (
	SELECT true FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND due_at IS NOT NULL AND key || '' = p.key
	AND coalesce(fix_position, id) < ` + positionSQL + ` AND (due_at > $6 OR due_at = $6 AND id > $7) ORDER BY id LIMIT 1))`

// Retries returns the next messages that wait for a retry beyond a horizon, in order of due time.
func Retries(ctx context.Context, db *repository.DB, queue record.QueueID, beyond Horizon, limit int) (refs []record.Ref, err error) {
	var batch pgx.Batch
	var ref record.Ref
	pg.AddQuery(&batch, `
		SELECT `+refColumns+` FROM sluice.pending
		WHERE queue_id = $1 AND NOT delayed AND due_at IS NOT NULL AND (due_at, id) > ($2, $3) ORDER BY due_at, id LIMIT $4`,
		[]any{int32(queue), beyond.At, beyond.ID, limit},
		[]any{
			&ref.ID, &ref.Version, &ref.Size, &ref.MetaSize, &ref.Key, &ref.OrderRule, &ref.DueAt, &ref.ProgressSize,
			&ref.FixPosition, &ref.Pace.Job, (*int64)(&ref.Pace.Gap), &ref.Requeued,
		},
		func() { refs = append(refs, ref) })
	err = db.Send(ctx, &batch)
	return refs, err
}
