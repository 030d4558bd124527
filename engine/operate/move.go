package operate

import (
	"context"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/cluster"
	"github.com/sluice-engine/sluice/repository/search"
)

// checkPauses refuses a move that would take paused messages to a queue where they are not paused.
func (q *Queue) checkPauses(ctx context.Context, target *engine.Queue) error {
	from, to := q.ID, target.ID
	statuses, err := search.QueueStatuses(ctx, q.db, []record.QueueID{from, to})
	if err != nil {
		return errs.Database(err)
	}
	paused := func(id record.QueueID) bool { return statuses[id].Pause != nil || statuses[id].Stop != nil }
	if paused(to) {
		return nil
	}
	if paused(from) {
		return errs.New(errs.ErrInvalid, "the queue %s is paused or its channel stopped, and a move would lift that; pause %s first",
			q.Address(), target.Address())
	}
	keys, err := cluster.CountKeysPausedOnlyIn(ctx, q.db, from, to)
	if keys > 0 {
		return errs.New(errs.ErrInvalid, "the queue %s has waiting messages of paused keys (%d), and a move would lift those pauses; "+
			"pause the same keys in %s, or that whole queue, first",
			q.Address(), keys, target.Address())
	}
	return errs.Database(err)
}

// adoptResumePoints replaces the device names in messages that are moved to q with q's device IDs. from is the
// name of their old queue.
func adoptResumePoints(q *engine.Queue, from string, messages []record.Message) {
	for i := range messages {
		name := messages[i].Device
		if name == from {
			name = q.Name
		}
		messages[i].Device = q.Stage.IDs.Of(q.Channel.Layout.CurrentName(name))
	}
}

// jobTarget returns the queue that a job copies or moves to, whatever it is called now.
func jobTarget(loaded *engine.Snapshot, job *record.Job) (*engine.Queue, error) {
	q := loaded.Queues[job.ToID]
	if job.ToID == 0 {
		q, _ = loaded.QueueOnceAt(job.To)
	}
	if q == nil {
		return nil, errNoTarget(job.To)
	}
	return actionTarget(loaded, job.QueueID, q.Address())
}

// actionTarget returns the queue at an address, if another's messages can be copied or moved to it.
func actionTarget(loaded *engine.Snapshot, from record.QueueID, address string) (*engine.Queue, error) {
	for id, q := range loaded.Queues {
		switch {
		case q.Address() != address:
		case id == from:
			return nil, errs.New(errs.ErrInvalid, "a copy or a move goes to another queue; to run messages again in their own, requeue them")
		case q.Settings.Mode == config.Synchronous:
			return nil, errs.New(errs.ErrInvalid, "the queue %s is synchronous, and has nowhere to keep copies", address)
		default:
			return q, nil
		}
	}
	return nil, errNoTarget(address)
}

func errNoTarget(address string) error {
	return errs.New(errs.ErrInvalid, "the queue %.130q is in none of this node's channel files; a queue is written channel/queue", address)
}
