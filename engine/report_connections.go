package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// reportConnections publishes, once a second, who is connected to this node's sources.
func reportConnections(ctx context.Context, db *repository.DB, snapshot func() *Snapshot) {
	reported := false
	for backoff.Sleep(ctx, time.Second) {
		all := map[string][]devices.Connection{}
		for _, c := range snapshot().Channels {
			if connections, _ := c.Connections(); len(connections) > 0 {
				all[c.ID] = connections
			}
		}
		if len(all) > 0 || reported {
			err := cluster.ReportConnections(ctx, db, all) // the queues report an outage
			reported = len(all) > 0 || err != nil
		}
	}
}

// Connections returns those of the channel's source on this node. It returns false for a source that keeps none.
func (c *Channel) Connections() ([]devices.Connection, bool) {
	source, keepsConnections := c.OpenDevices[0].opened.(devices.Connected)
	if !keepsConnections {
		return nil, false
	}
	return source.Connections(), true
}
