package engine

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
)

// continuations returns, for each device that was removed from a queue's stage, where its errors go on.
// It also returns the names of those devices.
func (e *Engine) continuations(ctx context.Context, id repository.QueueID) (points map[string]string, names []string, err error) {
	catalog, err := e.db.Catalog(ctx)
	if err != nil {
		return nil, nil, err
	}
	points = map[string]string{}
	for _, q := range catalog.Queues {
		if q.ID != id {
			continue
		}
		record := catalog.Channel(q.ChannelID)
		for _, d := range record.Devices {
			if next, ok := record.Continuation(record.Order, q.DeviceID, d.ID); ok {
				points[d.ID] = next.Point
				names = append(names, d.Name)
			}
		}
	}
	return points, names, nil
}

// checkContinue fills in where a request's messages go on, and refuses it if none could.
func (q *Queue) checkContinue(ctx context.Context, r *repository.Request) (err error) {
	r.Continuations, _, err = q.engine.continuations(ctx, q.queue.ID)
	if err == nil && len(r.Continuations) == 0 {
		return refuse(ErrInvalid, "the queue %s knows of no removed device that a message could go past without repeating another; "+
			"requeue from the device that failed or from the top, or put the device back", q.queue.Address())
	}
	return unavailable(err)
}

// countContinuing counts the messages that a filter picks among those at a removed device.
func (q *Queue) countContinuing(ctx context.Context, f repository.Filter) (all Total, err error) {
	_, names, err := q.engine.continuations(ctx, q.queue.ID)
	if err != nil {
		return all, unavailable(err)
	}
	wanted := f.Device
	for _, name := range names {
		if wanted != "" && wanted != name {
			continue
		}
		f.Device = name
		total, err := q.Count(ctx, f)
		if err != nil {
			return Total{}, err
		}
		all = Total{all.Count + total.Count, all.AtLeast || total.AtLeast, all.Unsearched + total.Unsearched}
	}
	return all, nil
}

// CanContinue reports whether a device has been removed from the queue's stage, so that errors there can continue at the next.
func (q *Queue) CanContinue(ctx context.Context) (bool, error) {
	points, _, err := q.engine.continuations(ctx, q.queue.ID)
	return len(points) > 0, unavailable(err)
}
