package erasure

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// dryRunTime is how long a dry run goes on finding messages.
const dryRunTime = 10 * time.Second

// DryRun counts the messages that an erasure would take now. It runs the erasure's own steps for that, and rolls them back.
func DryRun(ctx context.Context, db *repository.DB, request Request) (record.ErasureResult, error) {
	ctx, cancel := context.WithTimeout(ctx, dryRunTime+2*repository.ConsoleTimeout)
	defer cancel()
	tx, err := db.Console.PoolFor(ctx).Begin(ctx)
	if err != nil {
		return record.ErasureResult{}, err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // a transaction that is not committed ends with its connection

	// No stored erasure has a negative id.
	r := run{Request: request, id: -1 - rand.Int64N(1<<62), tx: tx, matcher: request.newMatcher()}
	deadline := time.Now().Add(dryRunTime)
	more := true
	for more && err == nil && time.Now().Before(deadline) {
		if r.at.Phase == matching {
			err = r.addMatches(ctx)
		} else {
			more, err = r.addRelatives(ctx)
		}
	}
	if err == nil {
		r.result, err = r.count(ctx, true)
	}
	if err == nil {
		err = r.noteLimits(ctx)
	}
	r.result.AtLeast = more
	return r.result, err
}

// count counts the listed messages by queue and state. With predict, it counts as erased those that can still be erased.
func (r *run) count(ctx context.Context, predict bool) (result record.ErasureResult, err error) {
	rows, _ := r.tx.Query(ctx, `
		SELECT q.channel, q.name, c.state, c.removed, c.emptied, c.remaining FROM (
			SELECT queue_id, state, count(*) FILTER (WHERE erased AND whole) AS removed,
			       count(*) FILTER (WHERE erased AND NOT whole) AS emptied, count(*) FILTER (WHERE NOT erased) AS remaining
			FROM (
				SELECT i.queue_id, i.whole, coalesce(i.erased_as, s.state) AS state,
				       i.erased_as IS NOT NULL OR $2 AND ($3 OR s.state NOT IN ('queued', 'delayed')) AS erased
				FROM (SELECT queue_id, message_id AS id, whole, erased_as FROM sluice.erasure_item WHERE erasure_id = $1 AND NOT spared) i,
				LATERAL (SELECT `+fragment.StateSQL(`i.queue_id`, `i.id`)+` AS state OFFSET 0) s) i
			WHERE state IS NOT NULL GROUP BY queue_id, state) c,
		LATERAL (SELECT channel, name FROM sluice.queue WHERE id = c.queue_id OFFSET 0) q
		ORDER BY q.channel, q.name, array_position($4::text[], c.state)`, r.id, predict, r.Waiting, record.States())
	result.Counts, err = pgx.CollectRows(rows, pgx.RowToStructByPos[record.ErasureCount])
	return result, err
}

// noteLimits adds to the result where the erasure cannot find the person's messages, and the relatives that it spares.
func (r *run) noteLimits(ctx context.Context) (err error) {
	r.result.Short = r.matcher.IsShort()
	r.result.IsName = r.matcher.IsName()
	err = r.tx.QueryRow(ctx, `
		SELECT count(*), (array_agg(message_id ORDER BY message_id))[:$2] FROM sluice.erasure_item WHERE erasure_id = $1 AND spared`,
		r.id, maxListedIDs).Scan(&r.result.Spared, &r.result.SparedIDs)
	if err != nil {
		return err
	}
	rows, _ := r.tx.Query(ctx, `
		SELECT channel || '/' || name FROM sluice.queue q
		WHERE $1 <> ALL (fields) AND (SELECT true FROM sluice.message WHERE queue_id = q.id ORDER BY id DESC LIMIT 1) ORDER BY 1`, r.Field)
	r.result.Undeclared, err = pgx.CollectRows(rows, pgx.RowTo[string])
	return err
}
