package repository

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/layout"
)

// A StoredQueue is a queue as the database knows it, whether or not a channel file still names it.
type StoredQueue struct {
	ID QueueID
	// ChannelID and DeviceID outlast a rename. Channel and Name are the current names.
	ChannelID, DeviceID string
	Channel, Name       string
	// Nodes are the names of the other living nodes that have it loaded, or have yet to let go of it.
	Nodes []string
	// Elsewhere says that one of them means to keep it.
	Elsewhere bool
	// Order is the one that it was last dispatched under.
	Order layout.Order
	// Stopped and SourcePaused are about its channel.
	Paused, PausedKeys, Stopped, SourcePaused bool
	// Holds says that an error holds a key.
	Holds  bool
	Counts Counts
}

// runsQueueSQL says that the node n lives and has the queue q loaded, or has yet to let go of it. It takes [silenceLimit] as $2.
const runsQueueSQL = `CASE WHEN (q.id = ANY (n.queues) OR n.id = q.owner) AND n.seen_at >= now() - $2::interval
	THEN NOT pg_try_advisory_xact_lock_shared(n.id) ELSE false END`

// StoredQueues returns every queue but those with the given ids, by channel and name.
func (db *DB) StoredQueues(ctx context.Context, but []QueueID) ([]StoredQueue, error) {
	return storedQueues(ctx, db.desk, db.node, `q.id <> ALL (coalesce($3::int[], '{}')) ORDER BY q.channel, q.name`, but)
}

// StoredQueue returns the queue that has the names now, or [ErrNotFound].
func (db *DB) StoredQueue(ctx context.Context, channel, name string) (StoredQueue, error) {
	queues, err := storedQueues(ctx, db.desk, db.node, `q.channel = $3 AND q.name = $4`, text(channel), text(name))
	if err != nil {
		return StoredQueue{}, err
	} else if len(queues) == 0 {
		return StoredQueue{}, ErrNotFound
	}
	return queues[0], nil
}

func storedQueues(ctx context.Context, from querier, node int64, where string, args ...any) ([]StoredQueue, error) {
	rows, _ := from.Query(ctx, `
		SELECT q.id, q.channel_id, q.device_id, q.channel, q.name,
		       ARRAY(SELECT name FROM sluice.node n WHERE n.id <> $1 AND `+runsQueueSQL+` ORDER BY name),
		       EXISTS (SELECT FROM sluice.node n WHERE n.id <> $1 AND q.id = ANY (n.queues) AND `+runsQueueSQL+`),
		       q.device_order, q.paused_at IS NOT NULL, `+stoppedChannelSQL+`, `+pausedSourceSQL+`,
		       EXISTS (SELECT FROM sluice.paused_key WHERE queue_id = q.id),
		       (SELECT held_key FROM sluice.outcome WHERE queue_id = q.id AND held_key IS NOT NULL ORDER BY held_key LIMIT 1) IS NOT NULL, c.*
		FROM sluice.queue q, LATERAL `+countsOfQueue+` c WHERE `+where, append([]any{node, silenceLimit}, args...)...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (q StoredQueue, err error) {
		targets := []any{&q.ID, &q.ChannelID, &q.DeviceID, &q.Channel, &q.Name, &q.Nodes, &q.Elsewhere, &q.Order, &q.Paused, &q.Stopped, &q.SourcePaused, &q.PausedKeys, &q.Holds}
		err = row.Scan(append(targets, q.Counts.targets()...)...)
		return q, err
	})
}

// OpenCounts counts messages that have still to resume. Waiting is the queued and the delayed.
type OpenCounts struct{ Waiting, Errored int64 }

// ResumePoints counts a queue's waiting and errored messages by where they resume. It is one
// statement, so it misses no message that changes its state meanwhile. Only ctx limits its time.
func (db *DB) ResumePoints(ctx context.Context, queue QueueID) (map[string]OpenCounts, error) {
	rows, _ := db.desk.poolFor(ctx).Query(ctx, `
		SELECT device, count(*), 0 FROM sluice.pending WHERE queue_id = $1 GROUP BY device
		UNION ALL
		SELECT device, 0, count(*) FROM sluice.outcome WHERE state = 'errored' AND queue_id = $1 GROUP BY device`, int32(queue))
	counts := map[string]OpenCounts{}
	var point string
	var n OpenCounts
	_, err := pgx.ForEachRow(rows, []any{&point, &n.Waiting, &n.Errored}, func() error {
		counts[point] = counts[point].Plus(n)
		return nil
	})
	return counts, err
}

// Plus adds two counts.
func (o OpenCounts) Plus(other OpenCounts) OpenCounts {
	return OpenCounts{o.Waiting + other.Waiting, o.Errored + other.Errored}
}

// PausedOnlyIn counts the keys that are paused in one queue, have messages waiting there, and are not paused in the other.
func (db *DB) PausedOnlyIn(ctx context.Context, queue, other QueueID) (keys int, err error) {
	err = db.desk.QueryRow(ctx, `
		SELECT count(*) FROM sluice.paused_key k WHERE queue_id = $1
		  AND (SELECT true FROM sluice.pending WHERE queue_id = $1 AND key = k.key AND key <> '' LIMIT 1)
		  AND (SELECT true FROM sluice.paused_key WHERE queue_id = $2 AND key = k.key) IS NULL`, int32(queue), int32(other)).Scan(&keys)
	return keys, err
}
