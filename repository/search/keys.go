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
		(SELECT held_key, NULL, '', '', (min(ARRAY[`+fragment.OutcomePositionSQL+`, id]))[2]
		 FROM sluice.outcome o WHERE queue_id = $1 AND held_key IS NOT NULL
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
	// It is the message's own id if no other runs before it. A fix may run before messages with lower ids.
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
		       coalesce(CASE
			       WHEN one.strict THEN `+firstBeforeSQL(holdsSQL+`held_key IS NOT NULL`)+`
			       ELSE `+firstBeforeSQL(holdsSQL+`held_key = $3`)+` END, 0),
		       coalesce(CASE
			       WHEN one.strict THEN `+firstBeforeSQL(`
				       SELECT id, position FROM `+fragment.FirstQueuedSQL("$1", "$5")+` p
				       WHERE (SELECT true FROM sluice.paused_key WHERE queue_id = $1 AND key = p.key) IS NULL`)+`
			       WHEN $3 <> '' THEN `+firstBeforeSQL(firstOfKeySQL)+`
			       END, $2), one.strict
		FROM (
			SELECT coalesce((SELECT fix_position FROM sluice.message WHERE queue_id = $1 AND id = $2), $2) AS position, $4 OR coalesce((
				SELECT r > 2 AND r & 1 = 1 FROM sluice.message,
				       coalesce(nullif(order_rule, 0), (SELECT first_order_rule FROM sluice.queue WHERE id = $1)) r
				WHERE queue_id = $1 AND id = $2), false) AS strict) one
		LEFT JOIN sluice.paused_key k ON k.queue_id = $1 AND k.key = $3`, int32(queue), id, key, strict, lookAhead,
	).Scan(&pause.at, &pause.by, &pause.reason, &o.HeldBy, &o.First, &o.Strict)
	o.KeyPause = pause.get()
	return o, err
}

// These queries of [ReadObstacles] give the id and the position of some messages of the queue $1.
var (
	// holdsSQL needs a condition on held_key at its end.
	holdsSQL = `SELECT id, ` + fragment.OutcomePositionSQL + ` AS position FROM sluice.outcome o WHERE queue_id = $1 AND `
	// firstOfKeySQL gives the first queued fix of the key $3, and the first of its other queued messages.
	firstOfKeySQL = fragment.Waiting{
		Queue: `$1`, Columns: `id, id AS position`, Key: `$3`, Where: `NOT delayed AND fix_position IS NULL`, Limit: `1`,
	}.SQL() + `
		UNION ALL
		(SELECT id, fix_position FROM sluice.pending
		 WHERE queue_id = $1 AND fix_position > 0 AND (key, fix_position) > ($3, 0) AND key <= $3 AND NOT delayed
		 ORDER BY key, fix_position LIMIT 1)`
)

// firstBeforeSQL returns a subquery with the id of the first of some messages, if that runs before one.position.
func firstBeforeSQL(messages string) string {
	return `(SELECT (min(ARRAY[position, id]))[2] FROM (` + messages + `) m WHERE position < one.position)`
}

// lookAhead bounds the search for the first message whose key is not paused.
const lookAhead = 1000
