package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// waitingSQL returns a subquery that gives the backlog of a queue, in messages and bytes. queue is the placeholder of
// the queue's id. The id 0 gives the backlog of all queues.
func waitingSQL(queue string) string {
	return `(
	SELECT coalesce(sum(c.queued + c.delayed), 0)::bigint AS messages, coalesce(sum(c.bytes), 0)::bigint AS bytes
	FROM sluice.queue q, LATERAL ` + fragment.CountsSQL + ` c
	WHERE q.id BETWEEN ` + queue + ` AND coalesce(nullif(` + queue + `::int, 0), 2147483647))`
}

// ReadBacklog returns the backlog of a queue, or of [record.AllQueues].
func ReadBacklog(ctx context.Context, db *repository.DB, queue record.QueueID) (backlog record.Backlog, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT * FROM `+waitingSQL("$1")+` w`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&backlog.Messages, &backlog.Bytes) })
	err = db.Send(ctx, &batch)
	return backlog, err
}

// addQuotaCheck adds the statements that fail with a [repository.FullError] if the rows would exceed a quota. They run
// under the locks of [AddLocks], so a quota is exact across all nodes. They pass an insert that has only duplicates,
// such as one that is repeated after a lost reply.
func addQuotaCheck(batch *pgx.Batch, in *Insert, rows []*record.Message) {
	var more record.Backlog
	for _, m := range rows {
		more = more.Plus(m.Backlog())
	}
	check := func(queue record.QueueID, quota record.Quota) {
		if more.Messages <= 0 || !quota.Applies() {
			return
		}
		s := newInsertStatement(in.Queue, int32(queue), rows)
		alone := s.param(in.AllowIfEmpty, "bool")
		moreMessages := s.param(more.Messages, "bigint")
		maxMessages := s.param(quota.Messages, "bigint")
		moreBytes := s.param(more.Bytes, "bigint")
		maxBytes := s.param(quota.Bytes, "bigint")
		s.write(`SELECT sluice.refuse('`+fragment.CodeFull+`', $2::int::text) FROM `, waitingSQL("$2"), ` w
			WHERE (messages > 0 OR NOT `, alone, `)
			AND (messages + `, moreMessages, ` > nullif(`, maxMessages, `, 0)
			  OR bytes + `, moreBytes, ` > nullif(`, maxBytes, `, 0))
			AND EXISTS (SELECT FROM `)
		s.writeEarlierCopies()
		s.write(` WHERE earlier IS NULL)`)
		batch.Queue(string(s.sql), s.args...)
	}
	check(in.Queue, in.Quota)
	check(record.AllQueues, in.ServerQuota)
}
