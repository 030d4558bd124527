package inspect

import (
	"context"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// A Connection is a sender's connection to a source, on one node.
type Connection = cluster.Connection

// Connections returns who is connected to a channel's source, on any node. It returns false for a source that keeps no connections.
func (in *Inspector) Connections(ctx context.Context, channel string) (_ []Connection, keepsConnections bool, _ error) {
	c, err := in.snapshot().Channel(channel)
	if err != nil {
		return nil, false, err
	}
	if _, keepsConnections = c.Connections(); !keepsConnections {
		return nil, false, nil
	}
	connections, err := cluster.Connections(ctx, in.db, c.ID)
	return connections, true, errs.Database(err)
}
