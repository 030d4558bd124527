package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Node is a living server, as of its last beat.
type Node struct {
	Name, Build       string
	StartedAt, SeenAt time.Time
	// Self marks the node that asked.
	Self bool
	// Channels has the version of each channel that the node has loaded, by name.
	Channels map[string]string
	// Owns is sorted by channel and name.
	Owns []NamedQueue
}

// A NamedQueue is a queue's id with its place in the channel files.
type NamedQueue struct {
	ID            QueueID
	Channel, Name string
}

// livingSQL is the nodes that have beaten within the time $1.
const livingSQL = `living AS (SELECT * FROM sluice.node WHERE seen_at >= now() - $1::interval)`

// Nodes returns the living nodes, by name and then by start.
func (db *DB) Nodes(ctx context.Context) ([]Node, error) {
	rows, _ := db.desk.Query(ctx, `
		WITH `+livingSQL+`
		SELECT name, build, started_at, seen_at, id = $2, channels,
		       (SELECT json_agg(q ORDER BY channel, name) FROM (SELECT id, channel, name FROM sluice.queue WHERE owner = n.id) q)
		FROM living n ORDER BY name, started_at`, silenceLimit, db.node)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Node])
}

// Unowned returns the queues that no living node owns, among the given ones
// and those that any node is ready to dispatch.
func (db *DB) Unowned(ctx context.Context, loaded []QueueID) ([]NamedQueue, error) {
	rows, _ := db.desk.Query(ctx, `
		WITH `+livingSQL+`
		SELECT id, channel, name FROM sluice.queue q
		WHERE id = ANY ($2::int[] || ARRAY(SELECT unnest(queues) FROM living)) AND NOT EXISTS (SELECT FROM living WHERE id = q.owner)
		ORDER BY channel, name`, silenceLimit, loaded)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[NamedQueue])
}

// unstickSQL ends the transactions older than $3 of the nodes, other than $1, that
// have been silent for $2. It comes first in a beat and takes no lock, since such a
// transaction may hold its own node's row, or that of the node that beats.
const unstickSQL = `
	SELECT (SELECT count(pg_terminate_backend(pid, 500)) FROM pg_stat_activity
	        WHERE application_name = 'sluice ' || n.id AND usename = current_user AND datname = current_database()
	          AND xact_start < now() - $3::interval)
	FROM sluice.node n WHERE id <> $1 AND seen_at < now() - $2::interval`
