package engine

import (
	"context"
	"errors"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

// checkPauses refuses to move waiting messages from a pause to a queue that would send them.
func (q *Queue) checkPauses(ctx context.Context, target *Queue) error {
	db, from, to := q.engine.db, q.queue.ID, target.queue.ID
	statuses, err := db.Statuses(ctx, []repository.QueueID{from, to})
	if err != nil {
		return unavailable(err)
	}
	paused := func(id repository.QueueID) bool { return statuses[id].Pause != nil || statuses[id].Stop != nil }
	if paused(to) {
		return nil
	}
	if paused(from) {
		return refuse(ErrInvalid, "the queue %s is paused or its channel stopped, and a move would lift that; pause %s first", q.queue.Address(), target.queue.Address())
	}
	keys, err := db.PausedOnlyIn(ctx, from, to)
	if keys > 0 {
		return refuse(ErrInvalid, "the queue %s has waiting messages of paused keys (%d), and a move would lift those pauses; pause the same keys in %s, or that whole queue, first",
			q.queue.Address(), keys, target.queue.Address())
	}
	return unavailable(err)
}

// adoptResumePoints turns the device names of messages from the queue named from into this queue's IDs.
func (q *Queue) adoptResumePoints(from string, movers []repository.Mover) {
	for i := range movers {
		name := movers[i].Resume.Device
		if name == from {
			name = q.Name
		}
		movers[i].Resume.Device = q.queue.Stage.IDs.Of(q.channel.record.CurrentName(name))
	}
}

// queueOnceAt returns the loaded queue at an address that was stored earlier, and may have been renamed since.
func (e *Engine) queueOnceAt(address string) (*Queue, error) {
	channelName, name := config.Route{To: address}.Target()
	q, err := e.Queue(channelName, name)
	if !errors.Is(err, ErrNotFound) {
		return q, err
	}
	for _, c := range e.loaded().channels {
		if !c.record.HasName(channelName) {
			continue
		}
		if q, err := e.Queue(c.Name, c.record.CurrentName(name)); err == nil {
			return q, nil
		}
	}
	return nil, err
}

// jobTarget returns the queue that a job copies or moves to, whatever it is called now.
func (e *Engine) jobTarget(job *repository.Job) (*Queue, error) {
	q := e.loaded().queues[job.ToID]
	if job.ToID == 0 {
		q, _ = e.queueOnceAt(job.To)
	}
	if q == nil {
		return nil, errNoTarget(job.To)
	}
	return e.actionTarget(job.QueueID, q.queue.Address())
}
