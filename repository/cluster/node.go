package cluster

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A Node is a live server, as of its last heartbeat.
type Node struct {
	Name, Build       string
	StartedAt, SeenAt time.Time
	// Self marks the node that asked.
	Self bool
	// Channels has the version of each channel that the node has loaded, by name.
	Channels map[string]string
	// RefusedReload is nil unless the node's last reload was refused.
	RefusedReload *RefusedReload
	// Owns are the queues that the node dispatches, sorted by channel and name.
	Owns []NamedQueue
}

// A NamedQueue is a queue's id with its names in the channel files.
type NamedQueue struct {
	ID            record.QueueID
	Channel, Name string
}

// liveNodesSQL is the CTE living, which has the nodes that have sent a heartbeat within the interval $1.
const liveNodesSQL = `living AS (SELECT * FROM sluice.node WHERE seen_at >= now() - $1::interval)`

// Nodes returns the live nodes, sorted by name and then by start time.
func Nodes(ctx context.Context, db *repository.DB) ([]Node, error) {
	rows, _ := db.Console.Query(ctx, `
		WITH `+liveNodesSQL+`
		SELECT name, build, started_at, seen_at, id = $2, channels, refused_reload,
		       (SELECT json_agg(q ORDER BY channel, name) FROM (SELECT id, channel, name FROM sluice.queue WHERE owner = n.id) q)
		FROM living n ORDER BY name, started_at`, fragment.NodeTimeout, db.NodeID)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Node])
}

// UnownedQueues returns the queues that no live node owns. It considers the loaded queues, and those that any node is ready
// to dispatch.
func UnownedQueues(ctx context.Context, db *repository.DB, loaded []record.QueueID) ([]NamedQueue, error) {
	rows, _ := db.Console.Query(ctx, `
		WITH `+liveNodesSQL+`
		SELECT id, channel, name FROM sluice.queue q
		WHERE id = ANY ($2::int[] || ARRAY(SELECT unnest(queues) FROM living)) AND NOT EXISTS (SELECT FROM living WHERE id = q.owner)
		ORDER BY channel, name`, fragment.NodeTimeout, loaded)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[NamedQueue])
}
