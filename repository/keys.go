package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// MaxKeys is the most stopped keys of each kind that are counted or listed.
const MaxKeys = 1000

// PauseKey stops one key's processing, and returns the queue's new revision.
// A key that is paused already keeps its first pause.
func (db *DB) PauseKey(ctx context.Context, queue QueueID, key, by, reason string) (revision int64, err error) {
	err = db.desk.QueryRow(ctx, `
		WITH paused AS (
			INSERT INTO sluice.paused_key (queue_id, key, paused_by, reason) VALUES ($1, ($2::text[])[1], $3, $4) ON CONFLICT DO NOTHING)
		`+rereadSQL, int32(queue), []string{Label(key)}, text(by), text(reason)).Scan(&revision, nil)
	return revision, err
}

// ResumeKey ends one key's pause, and returns the queue's new revision.
func (db *DB) ResumeKey(ctx context.Context, queue QueueID, key string) (revision int64, err error) {
	err = db.desk.QueryRow(ctx, `
		WITH resumed AS (DELETE FROM sluice.paused_key WHERE queue_id = $1 AND key = ($2::text[])[1])
		`+rereadSQL, int32(queue), []string{Label(key)}).Scan(&revision, nil)
	return revision, err
}

// A StoppedKey is a key that is paused, or that an error holds. One that is both is listed twice.
type StoppedKey struct {
	Key string
	// Pause is set for a paused key, and HeldBy, the error's id, for a held one.
	Pause  *Pause
	HeldBy int64
}

// StoppedKeys lists a queue's paused keys and then its held ones, up to [MaxKeys] of each.
func (db *DB) StoppedKeys(ctx context.Context, queue QueueID) ([]StoppedKey, error) {
	rows, _ := db.desk.Query(ctx, `
		(SELECT key, paused_at, paused_by, reason, 0::bigint FROM sluice.paused_key WHERE queue_id = $1 ORDER BY key LIMIT $2)
		UNION ALL
		(SELECT held_key, NULL, '', '', min(id) FROM sluice.outcome WHERE queue_id = $1 AND held_key IS NOT NULL
		 GROUP BY held_key ORDER BY held_key LIMIT $2)`, int32(queue), MaxKeys)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (k StoppedKey, err error) {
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

func (p pauseRow) get() *Pause {
	if p.at == nil {
		return nil
	}
	return &Pause{*p.at, p.by, p.reason}
}

// Obstacles are what stands ahead of a queued message.
type Obstacles struct {
	// KeyPause is set if the message's key is paused.
	KeyPause *Pause
	// HeldBy is the error that it waits behind, or 0.
	HeldBy int64
	// First is the first message in its line: its key's, or in strict order the queue's.
	First int64
	// Strict says that its line is the queue's.
	Strict bool
}

// Obstacles returns what stands ahead of a queued message. strict says that the queue runs all keys
// in one order. So does a message that was stored when it did.
func (db *DB) Obstacles(ctx context.Context, queue QueueID, id int64, key string, strict bool) (o Obstacles, err error) {
	var pause pauseRow
	err = db.desk.QueryRow(ctx, `
		SELECT k.paused_at, coalesce(k.paused_by, ''), coalesce(k.reason, ''),
		       CASE WHEN one.strict THEN `+firstHoldSQL+`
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
				SELECT r > 2 AND r & 1 = 1 FROM sluice.pending, coalesce(nullif(order_rule, 0), (SELECT first_order_rule FROM sluice.queue WHERE id = $1)) r
				WHERE queue_id = $1 AND NOT delayed AND id = $2), false) AS strict) one
		LEFT JOIN sluice.paused_key k ON k.queue_id = $1 AND k.key = $3`, int32(queue), id, key, strict, lookAhead,
	).Scan(&pause.at, &pause.by, &pause.reason, &o.HeldBy, &o.First, &o.Strict)
	if o.KeyPause = pause.get(); o.HeldBy > id {
		o.HeldBy = 0
	}
	return o, err
}

// lookAhead bounds the search for the first message whose key is not paused.
const lookAhead = 1000
