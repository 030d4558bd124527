package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Server stands for all queues together.
const Server QueueID = 0

// A Volume is a number of waiting messages, and their size as received.
type Volume struct{ Messages, Bytes int64 }

// Plus returns the sum of two volumes.
func (v Volume) Plus(more Volume) Volume {
	return Volume{v.Messages + more.Messages, v.Bytes + more.Bytes}
}

// Volume returns what the arrival adds to what waits.
func (a *Arrival) Volume() Volume {
	if a.State != Queued {
		return Volume{}
	}
	return Volume{1, int64(len(a.Body))}
}

// A Quota caps what waits. A zero field is no cap.
type Quota Volume

// Applies reports whether the quota caps anything.
func (q Quota) Applies() bool { return q != Quota{} }

// Allows reports whether v is within the quota.
func (q Quota) Allows(v Volume) bool {
	return (q.Messages == 0 || v.Messages <= q.Messages) && (q.Bytes == 0 || v.Bytes <= q.Bytes)
}

// waitingSQL is a subquery that gives the volume that waits in the queue $1, or in all.
const waitingSQL = `(
	SELECT coalesce(sum(c.queued + c.delayed), 0)::bigint AS messages, coalesce(sum(c.bytes), 0)::bigint AS bytes
	FROM sluice.queue q, LATERAL ` + countsOfQueue + ` c
	WHERE q.id BETWEEN $1 AND CASE WHEN $1::int = 0 THEN 2147483647 ELSE $1 END)`

// Waiting returns the volume that waits in a queue, or in the [Server].
func (db *DB) Waiting(ctx context.Context, queue QueueID) (v Volume, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT * FROM `+waitingSQL+` w`, int32(queue)).QueryRow(func(row pgx.Row) error { return row.Scan(&v.Messages, &v.Bytes) })
	err = db.send(ctx, &batch)
	return v, err
}

// queueQuotaCheck runs under the intake's locks, so a quota is exact over all nodes.
func queueQuotaCheck(batch *pgx.Batch, in *Intake) {
	var more Volume
	for _, a := range in.Arrivals {
		more = more.Plus(a.Volume())
	}
	check := func(queue QueueID, quota Quota) {
		if more.Messages > 0 && quota.Applies() {
			batch.Queue(`
				SELECT sluice.refuse('`+codeFull+`', $1::int::text) FROM `+waitingSQL+` w
				WHERE (messages > 0 OR NOT $2) AND (messages + $3 > nullif($4::bigint, 0) OR bytes + $5 > nullif($6::bigint, 0))`,
				int32(queue), in.Alone, more.Messages, quota.Messages, more.Bytes, quota.Bytes)
		}
	}
	check(in.Queue, in.Quota)
	check(Server, in.ServerQuota)
}
