package search

import (
	"context"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// retryLookAhead bounds the search for a retrying message behind those of paused and held keys.
const retryLookAhead = 10_000

// BlockedMessages returns the ids of queued messages that cannot run. They are the first that waits for a retry, and the
// first of some held keys and of some paused keys. keys limits the number of keys of each kind.
func BlockedMessages(ctx context.Context, db *repository.DB, queue record.QueueID, keys int) (ids []int64, err error) {
	firstOfKeySQL := `LATERAL ` + fragment.FirstOfKeySQL(`q.id`, `k.key`, `k.after`, `NOT delayed`) + ` p`
	err = db.Console.QueryRow(ctx, `
		SELECT ARRAY(
		           SELECT id FROM (SELECT id, key, due_at FROM sluice.pending WHERE queue_id = q.id AND NOT delayed ORDER BY id LIMIT $2) p
		           WHERE due_at IS NOT NULL AND `+notPausedSQL+` LIMIT 1)
		    || ARRAY(
		           SELECT p.id FROM (
		               SELECT held_key AS key, `+fragment.OutcomePositionSQL+` AS after FROM sluice.outcome o WHERE queue_id = q.id AND held_key IS NOT NULL
		               ORDER BY held_key LIMIT $3) k, `+firstOfKeySQL+` LIMIT $4)
		    || ARRAY(
		           SELECT p.id FROM (
		               SELECT key, 0::bigint AS after FROM sluice.paused_key WHERE queue_id = q.id ORDER BY key LIMIT $3) k,
		               `+firstOfKeySQL+` LIMIT $4)
		FROM sluice.queue q WHERE id = $1`, int32(queue), retryLookAhead, record.MaxStoppedKeys, keys).Scan(&ids)
	return ids, err
}
