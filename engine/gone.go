package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// fieldSample is how many of a gone queue's newest messages tell which fields it declared.
const fieldSample = 20

// A remnant is what is known of a queue that none of this node's channels has.
type remnant struct {
	// nodes are the other living nodes that have it.
	nodes []string
}

// GoneQueues returns the queues that hold messages and that none of this node's channels has. It reads no message.
func (e *Engine) GoneQueues(ctx context.Context) (gone []Stranded, err error) {
	stored, err := e.db.StoredQueues(ctx, slices.Collect(maps.Keys(e.loaded().queues)))
	for _, q := range stored {
		if q.Counts.Stored() > 0 {
			gone = append(gone, strandedQueue(q))
		}
	}
	return gone, unavailable(err)
}

// FindQueue is [Engine.Queue] that also finds a queue that is only in the
// database. Such a queue has the default settings, takes nothing in and is
// never dispatched. It serves one operation, and needs no closing.
func (e *Engine) FindQueue(ctx context.Context, channelName, name string) (*Queue, error) {
	q, unloaded := e.Queue(channelName, name)
	if unloaded == nil {
		return q, nil
	}
	stored, err := e.db.StoredQueue(ctx, channelName, name)
	if errors.Is(err, repository.ErrNotFound) {
		return nil, unloaded
	} else if err != nil {
		return nil, unavailable(err)
	}
	// Another node may have renamed a queue that this one has under its old name.
	if q := e.loaded().queues[stored.ID]; q != nil {
		return q, nil
	}
	newest, err := e.db.Scan(ctx, stored.ID, repository.Scan{Limit: fieldSample})
	if err != nil {
		return nil, unavailable(err)
	}
	settings := config.DefaultQueue()
	settings.Fields = map[string]devices.Expression{}
	for _, m := range newest.Messages {
		for field := range m.Fields {
			settings.Fields[field] = nil
		}
	}
	q = &Queue{Channel: channelName, Name: name, engine: e, gone: &remnant{stored.Nodes}}
	q.queue, err = queue.New(queue.Options{
		ID: stored.ID, Settings: settings, Stage: &stage.Stage{Channel: channelName, Queue: name}, DB: e.db, Budget: e.budget,
		Log: e.options.Log.With("channel", channelName, "device", name),
	})
	return q, err
}

// CheckLoaded returns nil unless the queue is in none of this node's channels.
func (q *Queue) CheckLoaded() error {
	if q.gone == nil {
		return nil
	}
	return refuse(ErrNotFound, "the queue %s is in none of this node's channel files, so it has no settings and takes nothing in; "+
		"its messages can be read, moved and purged", q.queue.Address())
}

// reason says why the queue's messages do not move on this node.
func (r *remnant) reason() string {
	if len(r.nodes) > 0 {
		return "The queue is in none of this node's channel files, and is still loaded on " + strings.Join(r.nodes, ", ") + "."
	}
	return "The queue is in no channel file, so nothing processes or purges its messages. Put it back, or move them to another queue."
}

// place says how a message stands to the channels that are loaded. q is its queue, or nil if that is gone.
func (m *Message) place(q *Queue) {
	if m.QueueGone = q == nil; m.QueueGone {
		return
	}
	m.LoadedVersion = q.channel.Version
	resumes := m.State != repository.Processed && m.State != repository.Filtered && !m.IsSourceFault()
	m.DeviceGone = resumes && !q.channel.order.Resumes(q.queue.Stage.IDs.Of(q.Name), m.ResumePoint)
	// A history has the names of its time. They are shown as the loaded file has them.
	record := q.channel.record
	for i := range m.History {
		m.History[i].Device = record.CurrentName(m.History[i].Device)
	}
	m.Device = record.CurrentName(m.Device)
}
