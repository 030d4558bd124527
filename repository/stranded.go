package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A StoredQueue is a queue as the database knows it, whether or not a channel file still names it.
type StoredQueue struct {
	ID            QueueID
	Channel, Name string
	// Nodes are the names of the other living nodes that have it loaded.
	Nodes  []string
	Counts Counts
}

// runsQueueSQL says that the node n lives and has the queue q loaded, or has yet to let go of it. It takes [silenceLimit] as $2.
const runsQueueSQL = `CASE WHEN (q.id = ANY (n.queues) OR n.id = q.owner) AND n.seen_at >= now() - $2::interval
	THEN NOT pg_try_advisory_xact_lock_shared(n.id) ELSE false END`

// StoredQueues returns every queue but those with the given ids, by channel and name.
func (db *DB) StoredQueues(ctx context.Context, but []QueueID) ([]StoredQueue, error) {
	return db.storedQueues(ctx, `q.id <> ALL (coalesce($3::int[], '{}')) ORDER BY q.channel, q.name`, but)
}

// StoredQueue returns one queue, or [ErrNotFound].
func (db *DB) StoredQueue(ctx context.Context, channel, name string) (StoredQueue, error) {
	queues, err := db.storedQueues(ctx, `q.channel = $3 AND q.name = $4`, text(channel), text(name))
	if err != nil {
		return StoredQueue{}, err
	} else if len(queues) == 0 {
		return StoredQueue{}, ErrNotFound
	}
	return queues[0], nil
}

func (db *DB) storedQueues(ctx context.Context, where string, args ...any) ([]StoredQueue, error) {
	rows, _ := db.desk.Query(ctx, `
		SELECT q.id, q.channel, q.name, ARRAY(SELECT name FROM sluice.node n WHERE n.id <> $1 AND `+runsQueueSQL+` ORDER BY name), c.*
		FROM sluice.queue q, LATERAL `+countsOfQueue+` c WHERE `+where, append([]any{db.node, silenceLimit}, args...)...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (q StoredQueue, err error) {
		err = row.Scan(append([]any{&q.ID, &q.Channel, &q.Name, &q.Nodes}, q.Counts.targets()...)...)
		return q, err
	})
}

// ResumePoints counts the next messages of a queue in one state, beyond the id
// after, by the device at which they resume. The state is queued, delayed or
// errored. next is where the following step starts, or 0 at the end.
func (db *DB) ResumePoints(ctx context.Context, queue QueueID, state State, after int64, limit int) (counts map[string]int64, next int64, err error) {
	from := `sluice.outcome WHERE state = 'errored'`
	switch state {
	case Queued:
		from = `sluice.pending WHERE NOT delayed`
	case Delayed:
		from = `sluice.pending WHERE delayed`
	}
	rows, _ := db.desk.Query(ctx, `
		SELECT device, count(*), max(id) FROM (SELECT id, device FROM `+from+` AND queue_id = $1 AND id > $2 ORDER BY id LIMIT $3) m
		GROUP BY device`, int32(queue), after, limit)
	counts = map[string]int64{}
	var device string
	var count, last, seen int64
	_, err = pgx.ForEachRow(rows, []any{&device, &count, &last}, func() error {
		counts[device], seen, next = count, seen+count, max(next, last)
		return nil
	})
	if seen < int64(limit) {
		next = 0
	}
	return counts, next, err
}
