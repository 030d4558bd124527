package operate

import (
	"context"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// continuations returns, for each device that was removed from a queue's stage, where its errors go on.
// It also returns the names of those devices.
func continuations(ctx context.Context, db *repository.DB, id record.QueueID) (points map[string]string, names []string, err error) {
	catalog, err := cluster.ReadCatalog(ctx, db)
	if err != nil {
		return nil, nil, err
	}
	points = map[string]string{}
	for _, q := range catalog.Queues {
		if q.ID != id {
			continue
		}
		stored := catalog.Channel(q.ChannelID)
		for _, d := range stored.Devices {
			if next, ok := stored.Continuation(stored.Order, q.DeviceID, d.ID); ok {
				points[d.ID] = next.Point
				names = append(names, d.Name)
			}
		}
	}
	return points, names, nil
}

// checkContinue fills in where a request's messages go on, and refuses it if none could.
func (q *Queue) checkContinue(ctx context.Context, r *record.JobRequest) (err error) {
	r.Continuations, _, err = continuations(ctx, q.db, q.ID)
	if err == nil && len(r.Continuations) == 0 {
		return errs.New(errs.ErrInvalid, "the queue %s knows of no removed device that a message could go past without repeating another; "+
			"requeue from the device that failed or from the top, or put the device back", q.Address())
	}
	return errs.Database(err)
}

// countContinuing counts the messages that a filter picks among those at a removed device.
func (q *Queue) countContinuing(ctx context.Context, f record.Filter) (all inspect.Total, err error) {
	_, names, err := continuations(ctx, q.db, q.ID)
	if err != nil {
		return all, errs.Database(err)
	}
	wanted := f.Device
	for _, name := range names {
		if wanted != "" && wanted != name {
			continue
		}
		f.Device = name
		total, err := q.Count(ctx, f)
		if err != nil {
			return inspect.Total{}, err
		}
		all = all.Plus(total)
	}
	return all, nil
}

// CanContinue reports whether a device has been removed from the queue's stage, so that errors there can continue at the next.
func (q *Queue) CanContinue(ctx context.Context) (bool, error) {
	points, _, err := continuations(ctx, q.db, q.ID)
	return len(points) > 0, errs.Database(err)
}
