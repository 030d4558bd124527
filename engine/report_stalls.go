package engine

import (
	"context"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// reportStalls publishes, once a second, why queues are not moving on this node.
func reportStalls(ctx context.Context, db *repository.DB, snapshot func() *Snapshot) {
	reported := false
	for backoff.Sleep(ctx, time.Second) {
		all := map[record.QueueID][]cluster.Stall{}
		for id, q := range snapshot().Queues {
			if stalls := q.Stalls(time.Now()); stalls != nil {
				all[id] = stalls
			}
		}
		if len(all) == 0 && !reported {
			continue
		}
		// An error is not reported as an outage here. The queues meet the same error, and report it.
		err := cluster.ReportStalls(ctx, db, all)
		reported = len(all) > 0 || err != nil
	}
}
