package messages

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A fresh message has no row in pending or outcome. To find the fresh ones, a query subtracts the ids of those tables'
// rows from the ids above the queue's watermark. So the watermark must stay close to the messages that were settled
// last. It is only a bound: if it lags, queries are slower, but never wrong.

const (
	// watermarkStep is the most ids by which a watermark rises at once.
	watermarkStep = 10_000
	// overtakenStep is the most ids that get rows in one commit, for which the queue's settles must wait.
	overtakenStep = 2000
	// maxOvertaking is how many later messages may get a row, before a fresh message gets one too.
	maxOvertaking = 2000
)

// AddPendingRows adds the statements that give a row in pending to those of the messages that are fresh.
// They must come before a statement that changes a waiting message, other than a settle.
func AddPendingRows(batch *pgx.Batch, queue record.QueueID, ids []int64) {
	addPendingRows(batch, queue, setOf(ids))
}

func addPendingRows(batch *pgx.Batch, queue record.QueueID, ids idSet) {
	batch.Queue(contestSQL, int32(queue), ids)
	batch.Queue(insertPendingSQL, int32(queue), ids)
}

// freshSQL selects the fresh messages of the queue $1 whose ids are in the set $2.
var freshSQL = `unnest($2::int8multirange) AS u (ids), LATERAL ` + fragment.Waiting{
	Queue: `$1`, Columns: `id, queue_id, since, key, size, meta_size, order_rule`, Above: `lower(u.ids) - 1`, Below: `upper(u.ids)`,
}.FreshSQL() + ` f`

// contestSQL locks the queue's row if any of those messages exists, and raises its contested_id to them.
// insertPendingSQL is a separate statement, so that it sees the settles that had the row locked until then.
var (
	contestSQL = `
		UPDATE sluice.queue SET contested_id = greatest(contested_id, last) FROM (SELECT max(f.id) AS last FROM ` + freshSQL + `) m
		WHERE id = $1 AND last IS NOT NULL`
	insertPendingSQL = `INSERT INTO sluice.pending (id, queue_id, since, key, size, meta_size, order_rule) SELECT f.* FROM ` + freshSQL
)

// nextWatermarkSQL looks at up to $2 ids of the queue $1, from its first message above the watermark. It gives that
// message's id, the last id that it looked at, and the first fresh one. It also counts up to $3 rows above that,
// and gives the last of them. It has no row if no message is above the watermark.
var nextWatermarkSQL = `
	SELECT first.id, step.last, coalesce(fresh.id, 0), coalesce(later.messages, 0), coalesce(later.last, 0)
	FROM (SELECT id FROM sluice.message WHERE queue_id = $1 AND id > (SELECT sluice.watermark_of($1)) ORDER BY id LIMIT 1) first
	CROSS JOIN LATERAL (SELECT least(first.id + $2, ` + lastIDSQL + `) AS last OFFSET 0) step
	LEFT JOIN LATERAL ` + fragment.Waiting{Queue: `$1`, Columns: `id`, Below: `step.last + 1`, Limit: `1`}.FreshSQL() + ` fresh ON true
	CROSS JOIN LATERAL (
		SELECT sum(messages) AS messages, max(id) AS last FROM (
			(SELECT id, 1 AS messages FROM ` + fragment.AllPendingSQL + ` p WHERE queue_id = $1 AND id > fresh.id LIMIT $3)
			UNION ALL
			(SELECT id, earlier + 1 FROM sluice.outcome
			 WHERE state = ANY (` + fragment.SettledStatesSQL + `) AND queue_id = $1 AND id > fresh.id LIMIT $3)) r) later`

// RaiseWatermark raises a queue's watermark by one step, up to its first fresh message. If many later messages have
// overtaken that one, it gives the overtaken messages rows in pending, and passes them too. It reports whether another
// step may raise it further.
func RaiseWatermark(ctx context.Context, db *repository.DB, queue record.QueueID) (more bool, err error) {
	// One connection reads and writes, so that a failover cannot come between the two.
	conn, err := db.Work.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()

	var first, last, firstFresh, overtaking, lastOvertaking int64
	err = conn.QueryRow(ctx, nextWatermarkSQL, int32(queue), watermarkStep, maxOvertaking).
		Scan(&first, &last, &firstFresh, &overtaking, &lastOvertaking)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	if err != nil {
		return false, err
	}

	var write pgx.Batch
	switch {
	case overtaking >= maxOvertaking:
		last = min(last, lastOvertaking, firstFresh+overtakenStep)
		overtaken := idRanges{first: []int64{firstFresh}, last: []int64{last}}
		addPendingRows(&write, queue, overtaken.set())
		more = true
	case firstFresh == first:
		return false, nil
	case firstFresh != 0:
		last = firstFresh - 1
	default:
		more = last == first+watermarkStep
	}
	write.Queue(`UPDATE sluice.watermark SET id = $2 WHERE queue_id = $1 AND id = (SELECT sluice.watermark_of($1)) AND id < $2`,
		int32(queue), last)
	return more, conn.SendBatch(ctx, &write).Close()
}
