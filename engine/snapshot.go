package engine

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/engine/secretscan"
	"github.com/sluice-engine/sluice/internal/record"
)

// A Snapshot is the channels that a node runs. It is read-only: a reload makes a new one.
type Snapshot struct {
	// Channels are in the order of loading.
	Channels []*Channel
	Queues   map[record.QueueID]*Queue

	// dispatchable is the same without the queues of unconfirmed channels.
	dispatchable    atomic.Pointer[Snapshot]
	secretScanScope *secretscan.Scope
}

// Snapshot returns the channels that the node runs now.
func (e *Engine) Snapshot() *Snapshot { return e.current.Load() }

func (e *Engine) dispatchable() *Snapshot { return e.Snapshot().dispatchable.Load() }

func (e *Engine) secretScanScope() *secretscan.Scope { return e.Snapshot().secretScanScope }

func newSnapshot(channels []*Channel) *Snapshot {
	s := &Snapshot{Channels: channels, Queues: map[record.QueueID]*Queue{}, secretScanScope: new(secretscan.Scope)}
	for _, c := range channels {
		forScan := secretscan.Channel{Channel: c.Channel}
		for _, q := range c.Queues {
			s.Queues[q.ID] = q
			forScan.Queues = append(forScan.Queues, q.Queue)
		}
		s.secretScanScope.Channels = append(s.secretScanScope.Channels, forScan)
	}
	return s
}

// Channel returns the channel that has the name, or an error that says that there is none.
func (s *Snapshot) Channel(name string) (*Channel, error) {
	for _, c := range s.Channels {
		if c.Name == name {
			return c, nil
		}
	}
	return nil, errs.New(errs.ErrNotFound, "there is no channel %.64q", name)
}

// Queue returns the queue that has the names, or an error that says that there is none.
func (s *Snapshot) Queue(channelName, name string) (*Queue, error) {
	c, err := s.Channel(channelName)
	if err != nil {
		return nil, err
	}
	for _, q := range c.Queues {
		if q.Name == name {
			return q, nil
		}
	}
	return nil, errs.New(errs.ErrNotFound, "the channel %s has no queue %.64q", channelName, name)
}

// QueueOnceAt returns the queue at an address that was stored earlier. The queue may have been renamed since.
func (s *Snapshot) QueueOnceAt(address string) (*Queue, error) {
	channelName, name := config.Route{To: address}.Target()
	q, notFound := s.Queue(channelName, name)
	if notFound == nil {
		return q, nil
	}
	for _, c := range s.Channels {
		if !c.Layout.HasName(channelName) {
			continue
		}
		if q, err := s.Queue(c.Name, c.Layout.CurrentName(name)); err == nil {
			return q, nil
		}
	}
	return nil, notFound
}

// QueueIDs returns the ids of all queues, in no order.
func (s *Snapshot) QueueIDs() []record.QueueID { return slices.Collect(maps.Keys(s.Queues)) }

// ForPlan describes the channels for [plan.New].
func (s *Snapshot) ForPlan() []*plan.Loaded {
	all := make([]*plan.Loaded, len(s.Channels))
	for i, c := range s.Channels {
		all[i] = c.forPlan()
	}
	return all
}

func (s *Snapshot) channelByID(id string) *Channel {
	for _, c := range s.Channels {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// findDispatchable works out which of the queues this node may dispatch. The caller holds haltsMu.
func (s *Snapshot) findDispatchable() {
	ready := &Snapshot{Channels: s.Channels, Queues: map[record.QueueID]*Queue{}}
	for id, q := range s.Queues {
		if q.Channel.Unconfirmed() == nil {
			ready.Queues[id] = q
		}
	}
	s.dispatchable.Store(ready)
}
