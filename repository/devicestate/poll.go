package devicestate

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Poll is the stored status of the polling source before a queue.
type Poll struct {
	// Node runs the source. It is empty if no live node has reported it.
	Node     string
	LastPoll time.Time
	Found    int64
	NextPoll time.Time
	Waiting  string
	// LastError stays after the source has recovered. FailingSince is then zero.
	LastError                 string
	LastErrorAt, FailingSince time.Time
	// Requested says that an operator has asked for a poll, which has not begun.
	Requested bool
	// State is the value of the source's [devices.State].
	State string
}

// reportPollSQL stores a status from the node $2, if that node owns the queue $1. A status from before
// the node's first poll keeps what the last poll has left.
const reportPollSQL = `
	INSERT INTO sluice.poll AS p (queue_id, node, last_poll, found, next_poll, waiting, last_error, last_error_at, failing_since)
	SELECT id, owner, $3::timestamptz, $4, $5, $6, $7::text, failed_at, failed_at
	FROM sluice.queue, LATERAL (SELECT CASE WHEN $7 <> '' THEN $3::timestamptz END) f (failed_at) WHERE id = $1 AND owner = $2
	ON CONFLICT (queue_id) DO UPDATE SET
		node = excluded.node, next_poll = excluded.next_poll, waiting = excluded.waiting,
		last_poll = coalesce(excluded.last_poll, p.last_poll),
		found = CASE WHEN excluded.last_poll IS NULL THEN p.found ELSE excluded.found END,
		last_error = coalesce(nullif(excluded.last_error, ''), p.last_error),
		last_error_at = coalesce(excluded.last_error_at, p.last_error_at),
		failing_since = CASE WHEN excluded.last_poll IS NULL THEN p.failing_since
		                     WHEN excluded.failing_since IS NOT NULL THEN coalesce(p.failing_since, excluded.failing_since) END`

// ReportPolls stores the statuses that have changed, by their queues. It returns those of the
// queues in running for which an operator has asked for a poll, and clears the requests.
func ReportPolls(
	ctx context.Context, db *repository.DB, changed map[record.QueueID]devices.PollStatus, running []record.QueueID,
) (requested []record.QueueID, err error) {
	var batch pgx.Batch
	for queue, s := range changed {
		batch.Queue(reportPollSQL, int32(queue), db.NodeID, pg.NullTime(s.LastPoll), s.Found, pg.NullTime(s.NextPoll),
			record.ValidText(s.Waiting), record.ValidText(s.Error))
	}
	var queue record.QueueID
	pg.AddQuery(&batch, `UPDATE sluice.poll SET requested = false WHERE queue_id = ANY ($1) AND requested AND node = $2 RETURNING queue_id`,
		[]any{running, db.NodeID}, []any{&queue}, func() { requested = append(requested, queue) })
	err = db.Send(ctx, &batch)
	return requested, err
}

// RequestPoll asks the source before a queue to poll now. isNew is false if an earlier request still waits.
func RequestPoll(ctx context.Context, db *repository.DB, queue record.QueueID) (isNew bool, err error) {
	err = db.Console.QueryRow(ctx, `
		WITH added AS (
			INSERT INTO sluice.poll AS p (queue_id, requested) VALUES ($1, true)
			ON CONFLICT (queue_id) DO UPDATE SET requested = true WHERE NOT p.requested RETURNING queue_id)
		SELECT EXISTS (SELECT FROM added)`, int32(queue)).Scan(&isNew)
	return isNew, err
}

// Polls returns the status of the polling source before each of the queues.
func Polls(ctx context.Context, db *repository.DB, queues []record.QueueID) (map[record.QueueID]Poll, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT q.id, coalesce(n.name, ''), p.last_poll, coalesce(p.found, 0), p.next_poll, coalesce(p.waiting, ''),
		       coalesce(p.last_error, ''), p.last_error_at, p.failing_since, coalesce(p.requested, false), s.value
		FROM sluice.queue q
		LEFT JOIN sluice.poll p ON p.queue_id = q.id
		LEFT JOIN sluice.source_state s ON s.queue_id = q.id
		LEFT JOIN sluice.node n ON n.id = p.node AND n.id = q.owner AND n.seen_at > now() - $2::interval
		WHERE q.id = ANY ($1)`, queues, fragment.NodeTimeout)
	polls := map[record.QueueID]Poll{}
	var queue record.QueueID
	var p Poll
	var lastPoll, nextPoll, lastErrorAt, failingSince *time.Time
	var state []byte
	columns := []any{&queue, &p.Node, &lastPoll, &p.Found, &nextPoll, &p.Waiting, &p.LastError, &lastErrorAt, &failingSince, &p.Requested, &state}
	_, err := pgx.ForEachRow(rows, columns, func() error {
		p.LastPoll = pg.TimeOrZero(lastPoll)
		p.NextPoll = pg.TimeOrZero(nextPoll)
		p.LastErrorAt = pg.TimeOrZero(lastErrorAt)
		p.FailingSince = pg.TimeOrZero(failingSince)
		p.State = string(state)
		polls[queue] = p
		return nil
	})
	return polls, err
}

// ChangeSourceState replaces the state of a queue's source with what change makes of it. The
// state is locked meanwhile, so a source that saves often cannot keep an operator out.
func ChangeSourceState(ctx context.Context, db *repository.DB, queue record.QueueID, change func(state string) (string, error)) error {
	ctx, cancel := context.WithTimeout(ctx, repository.ConsoleTimeout)
	defer cancel()
	return pgx.BeginFunc(ctx, db.Console.PoolFor(ctx), func(tx pgx.Tx) error {
		var old []byte
		err := tx.QueryRow(ctx, `
			INSERT INTO sluice.source_state AS s (queue_id, value) VALUES ($1, '')
			ON CONFLICT (queue_id) DO UPDATE SET value = s.value RETURNING value`, int32(queue)).Scan(&old)
		if err != nil {
			return err
		}
		value, err := change(string(old))
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `UPDATE sluice.source_state SET value = $2 WHERE queue_id = $1`, int32(queue), []byte(value))
		return err
	})
}
