package engine

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/repository"
)

// A loadout is the channels that a node runs. They never change: a reload replaces the loadout.
type loadout struct {
	channels []*channel
	queues   map[repository.QueueID]*Queue
	// ready is the loadout without the queues of unconfirmed channels.
	ready atomic.Pointer[loadout]
}

func (e *Engine) loaded() *loadout { return e.loadout.Load() }

func (l *loadout) channel(name string) *channel {
	for _, c := range l.channels {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// links returns, for each queue, the queues that its stage hands over to.
func (l *loadout) links() (map[repository.QueueID]map[string]queue.Target, error) {
	byAddress := make(map[string]*queue.Queue, len(l.queues))
	for _, q := range l.queues {
		byAddress[q.queue.Address()] = q.queue
	}
	links := make(map[repository.QueueID]map[string]queue.Target, len(l.queues))
	for address, q := range byAddress {
		links[q.ID] = map[string]queue.Target{}
		for _, to := range q.Stage.Targets() {
			if byAddress[to] == nil {
				return nil, fmt.Errorf("the queue %s hands over to %s, which is not loaded", address, to)
			}
			links[q.ID][to] = queue.Target{Queue: byAddress[to], Cyclic: reaches(byAddress, to, address, map[string]bool{})}
		}
	}
	return links, nil
}

// reaches reports whether a message can get from one address to another.
func reaches(queues map[string]*queue.Queue, from, to string, seen map[string]bool) bool {
	if from == to {
		return true
	}
	if seen[from] || queues[from] == nil {
		return false
	}
	seen[from] = true
	return slices.ContainsFunc(queues[from].Stage.Targets(), func(next string) bool { return reaches(queues, next, to, seen) })
}
