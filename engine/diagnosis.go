package engine

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
)

// A Diagnosis is how a queue and the database under it are doing.
type Diagnosis struct {
	// Owner is the name of the node that dispatches the queue, if one does.
	Owner    string
	Messages int64
	repository.Upkeep
	// CacheHits and CacheMisses count the last hour's tries whose message was in memory, and was read from the database.
	CacheHits, CacheMisses int64
	// Tables and Blockers are the same for every queue.
	Tables   []repository.Table
	Blockers []repository.Blocker
}

// Diagnose looks the queue over. It changes nothing, and costs the same whatever is stored.
func (q *Queue) Diagnose(ctx context.Context) (d Diagnosis, err error) {
	status, err := q.Status(ctx)
	if err != nil {
		return d, err
	}
	d.Owner, d.Messages = status.Owner, status.Counts.Stored()
	hour, err := q.Series(ctx, "hour")
	if err != nil {
		return d, err
	}
	for _, s := range hour.Samples {
		d.CacheHits += s.Hits
		d.CacheMisses += s.Misses
	}
	db := q.engine.db
	if d.Upkeep, err = db.Upkeep(ctx, q.queue.ID, status.Counts); err != nil {
		return d, unavailable(err)
	}
	if d.Tables, err = db.Tables(ctx); err != nil {
		return d, unavailable(err)
	}
	d.Blockers, err = db.Blockers(ctx)
	return d, unavailable(err)
}
