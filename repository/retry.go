package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Horizon is a position among a queue's retries, in order of their time and then of their id.
type Horizon struct {
	At time.Time
	ID int64
}

// Covers reports whether a message's next try lies at the horizon or before it.
func (h Horizon) Covers(ref Ref) bool {
	due, at := ref.DueAt.Truncate(time.Microsecond), h.At.Truncate(time.Microsecond)
	return due.Before(at) || due.Equal(at) && ref.ID <= h.ID
}

// beyondHorizonSQL says that the message p, or an earlier one of its key, waits for a retry beyond the horizon $6, $7.
const beyondHorizonSQL = `$6::timestamptz IS NOT NULL AND ((p.due_at, p.id) > ($6, $7::bigint) OR p.key <> '' AND (
	SELECT true FROM sluice.pending WHERE queue_id = $1 AND NOT delayed AND due_at IS NOT NULL AND key || '' = p.key AND id < p.id
	AND (due_at > $6 OR due_at = $6 AND id > $7) ORDER BY id LIMIT 1))`

// Retries returns the next messages beyond a horizon that wait for a retry, in order of their time.
func (db *DB) Retries(ctx context.Context, queue QueueID, beyond Horizon, limit int) (refs []Ref, err error) {
	var batch pgx.Batch
	var ref Ref
	queueEach(&batch, `
		SELECT `+refColumns+` FROM sluice.pending
		WHERE queue_id = $1 AND NOT delayed AND due_at IS NOT NULL AND (due_at, id) > ($2, $3) ORDER BY due_at, id LIMIT $4`,
		[]any{int32(queue), beyond.At, beyond.ID, limit},
		[]any{&ref.ID, &ref.Turn, &ref.Size, &ref.MetaSize, &ref.Key, &ref.Rule, &ref.DueAt, &ref.Extra},
		func() { refs = append(refs, ref) })
	err = db.send(ctx, &batch)
	return refs, err
}
