package cluster

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A Connection is a sender's connection to one node.
type Connection struct {
	devices.Connection
	Node string
}

// ReportConnections replaces the connections that this node has reported. They are by the ID of their channel.
func ReportConnections(ctx context.Context, db *repository.DB, connections map[string][]devices.Connection) error {
	return db.Console.Exec(ctx, `UPDATE sluice.node SET connections = $2 WHERE id = $1 AND connections <> $2`, db.NodeID, connections)
}

// Connections returns those that the live nodes have reported for the channel with an ID, the oldest first.
func Connections(ctx context.Context, db *repository.DB, channel string) ([]Connection, error) {
	rows, _ := db.Console.Query(ctx, `
		WITH `+liveNodesSQL+`
		SELECT c || jsonb_build_object('Node', name) FROM living, jsonb_array_elements(connections -> $2) c
		ORDER BY (c ->> 'Since')::timestamptz, c ->> 'Peer'`, fragment.NodeTimeout, channel)
	return pgx.CollectRows(rows, pgx.RowTo[Connection])
}
