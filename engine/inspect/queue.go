package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// A Queue answers questions about one queue.
//
// A queue is either loaded or orphaned. An orphaned queue is in the database,
// but in none of this node's channel files. Its messages can still be read, moved and purged.
type Queue struct {
	ID record.QueueID
	// Channel and Name are as in the channel file.
	Channel, Name string
	// Loaded is nil for an orphaned queue.
	Loaded *engine.Queue
	// OtherNodes are the other live nodes that still have an orphaned queue loaded.
	OtherNodes []string

	// storedFields are the declared fields of an orphaned queue.
	storedFields []string
	in           *Inspector
	db           *repository.DB
	policy       policy
}

// view returns a loaded queue as the inspector's role may see it.
func (in *Inspector) view(q *engine.Queue) *Queue {
	return &Queue{ID: q.ID, Channel: q.Channel.Name, Name: q.Name, Loaded: q, in: in, db: in.db, policy: in.policy}
}

// Queue returns a queue of a loaded channel.
func (in *Inspector) Queue(channel, name string) (*Queue, error) {
	q, err := in.snapshot().Queue(channel, name)
	if err != nil {
		return nil, err
	}
	return in.view(q), nil
}

// FindQueue is [Inspector.Queue] that also finds an orphaned queue.
func (in *Inspector) FindQueue(ctx context.Context, channel, name string) (*Queue, error) {
	q, notLoaded := in.Queue(channel, name)
	if notLoaded == nil {
		return q, nil
	}
	stored, err := cluster.FindQueue(ctx, in.db, channel, name)
	if errors.Is(err, repository.ErrNotFound) {
		return nil, notLoaded
	}
	if err != nil {
		return nil, errs.Database(err)
	}
	// Another node may have renamed a queue that this one has under its old name.
	if loaded := in.snapshot().Queues[stored.ID]; loaded != nil {
		return in.view(loaded), nil
	}
	return &Queue{
		ID: stored.ID, Channel: channel, Name: name, OtherNodes: stored.Nodes,
		storedFields: stored.Fields, in: in, db: in.db, policy: in.policy,
	}, nil
}

// OrphanedQueues returns the orphaned queues that have messages. It reads no message.
func (in *Inspector) OrphanedQueues(ctx context.Context) (orphaned []plan.Stranded, err error) {
	stored, err := cluster.StoredQueues(ctx, in.db, in.snapshot().QueueIDs())
	for _, q := range stored {
		if q.Counts.Stored() > 0 {
			orphaned = append(orphaned, plan.StrandedQueue(q))
		}
	}
	return orphaned, errs.Database(err)
}

// Stranded returns the messages that the loaded channels have no queue or device for.
func (in *Inspector) Stranded(ctx context.Context) ([]plan.Stranded, error) {
	p, err := plan.Unchanged(ctx, in.db, in.options.Node, in.snapshot().ForPlan())
	if err != nil {
		return nil, err
	}
	return p.Stranded(ctx)
}

// Unaudited returns the queue for reading messages that will not be shown to the caller.
func (q *Queue) Unaudited() *Queue {
	other := *q
	other.in = q.in.Noting(nil)
	other.policy = other.in.policy
	return &other
}

// Address is the queue's name among all channels: channel/queue.
func (q *Queue) Address() string { return q.Channel + "/" + q.Name }

// CheckLoaded returns an error if the queue is orphaned.
func (q *Queue) CheckLoaded() error {
	if q.Loaded != nil {
		return nil
	}
	return errs.New(errs.ErrNotFound, "the queue %s is in none of this node's channel files, so it has no settings and takes nothing in; "+
		"its messages can be read, moved and purged", q.Address())
}

// Config returns the queue's settings. An orphaned queue has the defaults.
func (q *Queue) Config() config.Queue {
	if q.Loaded == nil {
		return config.DefaultQueue()
	}
	return q.Loaded.Settings
}

// fields returns the names of the declared fields, sorted.
func (q *Queue) fields() []string {
	if q.Loaded == nil {
		return q.storedFields
	}
	return slices.Sorted(maps.Keys(q.Loaded.Settings.Fields))
}
