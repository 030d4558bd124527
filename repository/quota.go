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

// waitingSQL returns a subquery that gives the volume that waits in the queue that the parameter names, or in all.
func waitingSQL(queue string) string {
	return `(
	SELECT coalesce(sum(c.queued + c.delayed), 0)::bigint AS messages, coalesce(sum(c.bytes), 0)::bigint AS bytes
	FROM sluice.queue q, LATERAL ` + countsOfQueue + ` c
	WHERE q.id BETWEEN ` + queue + ` AND coalesce(nullif(` + queue + `::int, 0), 2147483647))`
}

// Waiting returns the volume that waits in a queue, or in the [Server].
func (db *DB) Waiting(ctx context.Context, queue QueueID) (v Volume, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT * FROM `+waitingSQL("$1")+` w`, int32(queue)).QueryRow(func(row pgx.Row) error { return row.Scan(&v.Messages, &v.Bytes) })
	err = db.send(ctx, &batch)
	return v, err
}

// queueQuotaCheck runs under the intake's locks, so a quota is exact over all
// nodes. It lets a repeat pass that would store nothing, as after a lost reply.
func queueQuotaCheck(batch *pgx.Batch, in *Intake, rows []*Arrival) {
	var more Volume
	for _, a := range rows {
		more = more.Plus(a.Volume())
	}
	check := func(queue QueueID, quota Quota) {
		if more.Messages > 0 && quota.Applies() {
			s := newStoring(in.Queue, int32(queue), rows)
			s.add(`SELECT sluice.refuse('`+codeFull+`', $2::int::text) FROM `, waitingSQL("$2"), ` w WHERE (messages > 0 OR NOT `, s.param(in.Alone, "bool"), `)
				AND (messages + `, s.param(more.Messages, "bigint"), ` > nullif(`, s.param(quota.Messages, "bigint"), `, 0)
				  OR bytes + `, s.param(more.Bytes, "bigint"), ` > nullif(`, s.param(quota.Bytes, "bigint"), `, 0))
				AND EXISTS (SELECT FROM `)
			s.earlier()
			s.add(` WHERE earlier IS NULL)`)
			batch.Queue(string(s.sql), s.args...)
		}
	}
	check(in.Queue, in.Quota)
	check(Server, in.ServerQuota)
}
