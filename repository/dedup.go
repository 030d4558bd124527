package repository

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// dedupSource is the source under which business keys are kept. No device can have this name.
const dedupSource = "#dedup"

// knownSQL gives those of the ids $3 that the queue $1 knows from the source $2 at the time $4, each with its message.
const knownSQL = `
	SELECT u.id, a.message_id FROM unnest($3::text[]) AS u (id), LATERAL (
		SELECT message_id FROM sluice.arrival
		WHERE hashtextextended(source_id, 0) = hashtextextended(u.id, 0) AND source_id = u.id
		  AND queue_id = $1 AND source = $2 AND expires_at > $4 LIMIT 1) a`

// Known returns those of the source ids that would make an arrival a duplicate, each with its message.
func (db *DB) Known(ctx context.Context, queue QueueID, source string, ids []string, now time.Time) (map[string]int64, error) {
	known := map[string]int64{}
	var batch pgx.Batch
	var id string
	var message int64
	queueEach(&batch, knownSQL, []any{int32(queue), source, ids, now}, []any{&id, &message}, func() { known[id] = message })
	return known, db.send(ctx, &batch)
}

// Claimed returns those of the business keys that a message has claimed, each with that message.
func (db *DB) Claimed(ctx context.Context, queue QueueID, keys []string, now time.Time) (map[string]int64, error) {
	return db.Known(ctx, queue, dedupSource, keys, now)
}

// queueDedupCheck fails the batch if a key that an arrival claims is taken.
func queueDedupCheck(batch *pgx.Batch, queue QueueID, rows []*Arrival) {
	if slices.ContainsFunc(rows, func(a *Arrival) bool { return a.DedupKey != "" }) {
		keys := column(rows, func(a *Arrival) string { return a.DedupKey })
		batch.Queue(`SELECT sluice.refuse('`+codeRaced+`', 'a dedup key is taken') FROM (`+knownSQL+`) k`, int32(queue), dedupSource, keys, time.Now())
	}
}
