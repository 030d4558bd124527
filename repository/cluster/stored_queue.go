package cluster

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A StoredQueue is a queue as the database knows it, whether or not a channel file still names it.
type StoredQueue struct {
	ID record.QueueID
	// ChannelID and DeviceID do not change in a rename. Channel and Name are the current names.
	ChannelID, DeviceID string
	Channel, Name       string
	// Nodes are the names of the other live nodes that have the queue loaded, or still own it.
	Nodes []string
	// Elsewhere says that one of those nodes has the queue loaded, and is not about to release it.
	Elsewhere bool
	// Order is the order of devices that the queue was last dispatched under.
	Order layout.Order
	// Fields are the names of the fields that it declared when a node last loaded it, sorted.
	Fields []string
	// Stopped and SourcePaused are about its channel.
	Paused, PausedKeys, Stopped, SourcePaused bool
	// Holds says that an error holds a key.
	Holds  bool
	Counts record.Counts
}

// StoredQueues returns every queue except those with the given ids, sorted by channel and name.
func StoredQueues(ctx context.Context, db *repository.DB, except []record.QueueID) ([]StoredQueue, error) {
	return storedQueues(ctx, db.Console, db.NodeID, `q.id <> ALL (coalesce($3::int[], '{}')) ORDER BY q.channel, q.name`, except)
}

// FindQueue returns the queue that currently has these names, or [repository.ErrNotFound].
func FindQueue(ctx context.Context, db *repository.DB, channel, name string) (StoredQueue, error) {
	queues, err := storedQueues(ctx, db.Console, db.NodeID, `q.channel = $3 AND q.name = $4`,
		record.ValidText(channel), record.ValidText(name))
	if err != nil {
		return StoredQueue{}, err
	}
	if len(queues) == 0 {
		return StoredQueue{}, repository.ErrNotFound
	}
	return queues[0], nil
}

// storedQueues reads the queues q that match where, whose arguments start at $3. node is the id of the asking node.
func storedQueues(ctx context.Context, from pg.Querier, node int64, where string, args ...any) ([]StoredQueue, error) {
	rows, _ := from.Query(ctx, `
		SELECT q.id, q.channel_id, q.device_id, q.channel, q.name,
		       ARRAY(SELECT name FROM sluice.node n WHERE n.id <> $1 AND `+fragment.RunsQueueSQL+` ORDER BY name),
		       EXISTS (SELECT FROM sluice.node n WHERE n.id <> $1 AND q.id = ANY (n.queues) AND `+fragment.RunsQueueSQL+`),
		       q.device_order, q.fields, q.paused_at IS NOT NULL, `+fragment.StoppedChannelSQL+`, `+fragment.PausedSourceSQL+`,
		       EXISTS (SELECT FROM sluice.paused_key WHERE queue_id = q.id),
		       (SELECT held_key FROM sluice.outcome WHERE queue_id = q.id AND held_key IS NOT NULL ORDER BY held_key LIMIT 1) IS NOT NULL, c.*
		FROM sluice.queue q, LATERAL `+fragment.CountsSQL+` c WHERE `+where, append([]any{node, fragment.NodeTimeout}, args...)...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (q StoredQueue, err error) {
		targets := []any{
			&q.ID, &q.ChannelID, &q.DeviceID, &q.Channel, &q.Name, &q.Nodes, &q.Elsewhere, &q.Order, &q.Fields,
			&q.Paused, &q.Stopped, &q.SourcePaused, &q.PausedKeys, &q.Holds,
		}
		err = row.Scan(append(targets, fragment.CountTargets(&q.Counts)...)...)
		return q, err
	})
}

// OpenCounts counts the messages that may still resume. Waiting includes queued and delayed messages.
type OpenCounts struct{ Waiting, Errored int64 }

// ResumePoints counts a queue's waiting and errored messages by resume point. It uses one statement, so it misses no
// message that changes its state meanwhile. It has no time limit other than that of ctx.
func ResumePoints(ctx context.Context, db *repository.DB, queue record.QueueID) (map[string]OpenCounts, error) {
	rows, _ := db.Console.PoolFor(ctx).Query(ctx, `
		SELECT device, count(*), 0 FROM `+fragment.Waiting{Queue: `$1`, Columns: `device`}.SQL()+` w GROUP BY device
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

// CountKeysPausedOnlyIn counts the keys that are paused in queue and have messages waiting there, but are not paused in other.
func CountKeysPausedOnlyIn(ctx context.Context, db *repository.DB, queue, other record.QueueID) (keys int, err error) {
	err = db.Console.QueryRow(ctx, `
		SELECT count(*) FROM sluice.paused_key k WHERE queue_id = $1
		  AND `+fragment.KeyWaitsSQL(`$1`, `k.key`)+`
		  AND (SELECT true FROM sluice.paused_key WHERE queue_id = $2 AND key = k.key) IS NULL`, int32(queue), int32(other)).Scan(&keys)
	return keys, err
}

// DispatchedOrder returns the order of devices that a queue was last dispatched under.
func DispatchedOrder(ctx context.Context, db *repository.DB, queue record.QueueID) (order layout.Order, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT device_order FROM sluice.queue WHERE id = $1`, int32(queue)).
		QueryRow(func(row pgx.Row) error { return row.Scan(&order) })
	err = db.Send(ctx, &batch)
	return order, err
}

// SetDispatchedOrder stores the order under which a lease is about to dispatch its queue.
func SetDispatchedOrder(ctx context.Context, db *repository.DB, lease repository.Lease, order layout.Order) error {
	var batch pgx.Batch
	batch.Queue(`UPDATE sluice.queue SET device_order = $3 WHERE id = $1 AND epoch = $2`, int32(lease.Queue), lease.Epoch, order)
	batch.Queue(`SELECT `+fragment.FenceSQL, int32(lease.Queue), lease.Epoch)
	return repository.TranslateError(db.Send(ctx, &batch))
}

// RegisterQueue returns the id of a queue, and creates the queue if it does not exist. It is for using a queue without a
// channel file.
func RegisterQueue(ctx context.Context, db *repository.DB, channel, name string) (id record.QueueID, err error) {
	var batch pgx.Batch
	batch.Queue(`
		WITH made AS (
			INSERT INTO sluice.queue (channel_id, device_id, channel, name)
			SELECT $1, $2, $1, $2 WHERE NOT EXISTS (SELECT FROM sluice.queue WHERE channel = $1 AND name = $2)
			ON CONFLICT DO NOTHING RETURNING id),
		watermark AS (INSERT INTO sluice.watermark (queue_id) SELECT id FROM made)
		INSERT INTO sluice.total (queue_id) SELECT id FROM made`, channel, name)
	batch.Queue(`SELECT id FROM sluice.queue WHERE channel = $1 AND name = $2`, channel, name).
		QueryRow(func(row pgx.Row) error { return row.Scan(&id) })
	err = db.Send(ctx, &batch)
	return id, err
}
