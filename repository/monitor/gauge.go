package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Gauge is the part of a queue's stored state that metrics report.
type Gauge struct {
	Counts record.Counts
	// Paused says that the queue is paused or its channel stopped.
	Paused bool
	// OldestWaiting is the longest wait of a queued message, or zero.
	OldestWaiting time.Duration
	// MaintainedAt is zero until maintenance has run.
	MaintainedAt time.Time
}

// Gauges returns the gauge of each queue. It takes one statement, which reads only their counts and their first queued
// messages.
func Gauges(ctx context.Context, db *repository.DB, queues []record.QueueID) (map[record.QueueID]Gauge, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT q.id, q.paused_at IS NOT NULL OR `+fragment.StoppedChannelSQL+`,
		       CASE WHEN c.queued > 0 THEN `+fragment.WaitingSinceSQL+` END,
		       (SELECT finished_at FROM sluice.maintenance WHERE queue_id = q.id), c.*
		FROM sluice.queue q, LATERAL `+fragment.CountsSQL+` c WHERE q.id = ANY ($1)`, queues)
	gauges := make(map[record.QueueID]Gauge, len(queues))
	var id record.QueueID
	var g Gauge
	var since, maintained *time.Time
	targets := append([]any{&id, &g.Paused, &since, &maintained}, fragment.CountTargets(&g.Counts)...)
	_, err := pgx.ForEachRow(rows, targets, func() error {
		g.MaintainedAt = pg.TimeOrZero(maintained)
		g.OldestWaiting = 0
		if since != nil {
			g.OldestWaiting = max(time.Since(*since), 0) // another node's clock may be ahead
		}
		gauges[id] = g
		return nil
	})
	return gauges, err
}
