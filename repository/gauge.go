package repository

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Gauge is what monitoring reads of a queue's stored state.
type Gauge struct {
	Counts Counts
	// Paused says that the queue is paused or its channel stopped.
	Paused bool
	// OldestWaiting is how long ago the first message that is queued was received, or zero.
	OldestWaiting time.Duration
	// MaintainedAt is zero until maintenance has run.
	MaintainedAt time.Time
}

// Gauges reads all the queues in one statement, from their counts and the first entry of one index.
func (db *DB) Gauges(ctx context.Context, queues []QueueID) (map[QueueID]Gauge, error) {
	rows, _ := db.desk.Query(ctx, `
		SELECT q.id, q.paused_at IS NOT NULL OR `+stoppedChannelSQL+`,
		       CASE WHEN c.queued > 0 THEN (
		           SELECT received_at FROM sluice.message WHERE queue_id = q.id AND id = (
		               SELECT id FROM sluice.pending WHERE queue_id = q.id AND NOT delayed ORDER BY id LIMIT 1)) END,
		       (SELECT finished_at FROM sluice.maintenance WHERE queue_id = q.id), c.*
		FROM sluice.queue q, LATERAL `+countsOfQueue+` c WHERE q.id = ANY ($1)`, queues)
	gauges := make(map[QueueID]Gauge, len(queues))
	var id QueueID
	var g Gauge
	var received, maintained *time.Time
	_, err := pgx.ForEachRow(rows, append([]any{&id, &g.Paused, &received, &maintained}, g.Counts.targets()...), func() error {
		if g.OldestWaiting, g.MaintainedAt = 0, zeroTime(maintained); received != nil {
			g.OldestWaiting = max(time.Since(*received), 0) // another node's clock may be ahead
		}
		gauges[id] = g
		return nil
	})
	return gauges, err
}

// PoolUse counts one pool's connections.
type PoolUse struct {
	Name             string
	InUse, Open, Max int32
}

// Pools says how far each of this node's pools is used.
func (db *DB) Pools() []PoolUse {
	use := func(name string, p *pool) PoolUse {
		p.mu.Lock()
		defer p.mu.Unlock()
		s := p.inner.Stat()
		return PoolUse{name, s.AcquiredConns(), s.AcquiredConns() + s.IdleConns(), p.limit()}
	}
	return []PoolUse{use("work", db.work), use("console", db.desk.pool), use("health", db.pulse)}
}
