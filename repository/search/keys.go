package search

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// StoppedKeys lists a queue's paused keys and then its held ones, up to [record.MaxStoppedKeys] of each.
func StoppedKeys(ctx context.Context, db *repository.DB, queue record.QueueID) ([]record.StoppedKey, error) {
	rows, _ := db.Console.Query(ctx, `
		(SELECT key, paused_at, paused_by, reason, 0::bigint FROM sluice.paused_key WHERE queue_id = $1 ORDER BY key LIMIT $2)
		UNION ALL
		(SELECT held_key, NULL, '', '', min(id) FROM sluice.outcome WHERE queue_id = $1 AND held_key IS NOT NULL
		 GROUP BY held_key ORDER BY held_key LIMIT $2)`, int32(queue), record.MaxStoppedKeys)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (k record.StoppedKey, err error) {
		var pause pauseRow
		err = row.Scan(&k.Key, &pause.at, &pause.by, &pause.reason, &k.HeldBy)
		k.Pause = pause.get()
		return k, err
	})
}

// A pauseRow is the columns of a pause that may not exist.
type pauseRow struct {
	at         *time.Time
	by, reason string
}

func (p pauseRow) get() *record.Pause {
	if p.at == nil {
		return nil
	}
	return &record.Pause{At: *p.at, By: p.by, Reason: p.reason}
}

// Obstacles are what a queued message waits for.
type Obstacles struct {
	// KeyPause is set if the message's key is paused.
	KeyPause *record.Pause
	// HeldBy is the id of the error whose hold it waits behind, or 0.
	HeldBy int64
	// First is the id of the first queued message of its key, or of the whole queue if Strict.
	First int64
	// Strict says that the message waits for earlier messages of all keys.
	Strict bool
}

// ReadObstacles returns what a queued message waits for. strict says that the queue runs all keys in one order. A
// message that was stored under such settings is also treated as strict.
func ReadObstacles(ctx context.Context, db *repository.DB, queue record.QueueID, id int64, key string, strict bool) (o Obstacles, err error) {
	var pause pauseRow
	err = db.Console.QueryRow(ctx, `
		SELECT k.paused_at, coalesce(k.paused_by, ''), coalesce(k.reason, ''),
		       CASE WHEN one.strict THEN `+fragment.FirstHoldSQL+`
		            ELSE coalesce((SELECT min(id + 0) FROM sluice.outcome WHERE queue_id = $1 AND held_key = $3), 0) END,
		       coalesce(CASE
			       WHEN one.strict THEN (
				       SELECT min(id) FROM (
					       SELECT id, key FROM sluice.pending WHERE queue_id = $1 AND NOT delayed ORDER BY id LIMIT $5) p
				       WHERE (SELECT true FROM sluice.paused_key WHERE queue_id = $1 AND key = p.key) IS NULL)
			       WHEN $3 <> '' THEN (
				       SELECT id FROM sluice.pending WHERE queue_id = $1 AND key <> '' AND (key, id) > ($3, 0) AND key <= $3 AND NOT delayed
				       ORDER BY key, id LIMIT 1)
			       END, $2), one.strict
		FROM (
			SELECT $4 OR coalesce((
				SELECT r > 2 AND r & 1 = 1 FROM sluice.pending,
				       coalesce(nullif(order_rule, 0), (SELECT first_order_rule FROM sluice.queue WHERE id = $1)) r
				WHERE queue_id = $1 AND NOT delayed AND id = $2), false) AS strict) one
		LEFT JOIN sluice.paused_key k ON k.queue_id = $1 AND k.key = $3`, int32(queue), id, key, strict, lookAhead,
	).Scan(&pause.at, &pause.by, &pause.reason, &o.HeldBy, &o.First, &o.Strict)
	o.KeyPause = pause.get()
	if o.HeldBy > id {
		o.HeldBy = 0
	}
	return o, err
}

// lookAhead bounds the search for the first message whose key is not paused.
const lookAhead = 1000
