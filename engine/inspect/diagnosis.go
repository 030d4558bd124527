package inspect

import (
	"context"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// A Diagnosis describes the condition of a queue and of the database.
type Diagnosis struct {
	// Owner is the name of the node that dispatches the queue, if one does.
	Owner    string
	Messages int64
	monitor.Storage
	// CacheHits and CacheMisses count the last hour's attempts whose message was in memory, or had to be read from the database.
	CacheHits, CacheMisses int64
	// Tables and Blockers are the same for every queue.
	Tables   []telemetry.Table
	Blockers []telemetry.Blocker
}

// Diagnose collects the queue's diagnosis. Its cost does not depend on the number of stored messages.
func (q *Queue) Diagnose(ctx context.Context) (d Diagnosis, err error) {
	status, err := q.Unaudited().Status(ctx)
	if err != nil {
		return d, err
	}
	d.Owner = status.Owner
	d.Messages = status.Counts.Stored()
	hour, err := q.Series(ctx, "hour")
	if err != nil {
		return d, err
	}
	for _, s := range hour.Samples {
		d.CacheHits += s.Hits
		d.CacheMisses += s.Misses
	}
	db := q.db
	d.Storage, err = monitor.ReadStorage(ctx, db, q.ID, status.Counts)
	if err != nil {
		return d, errs.Database(err)
	}
	d.Tables, err = monitor.Tables(ctx, db)
	if err != nil {
		return d, errs.Database(err)
	}
	d.Blockers, err = monitor.VacuumBlockers(ctx, db)
	return d, errs.Database(err)
}
