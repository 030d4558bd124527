package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/repository"
)

// A loadout is the channels that a node runs. It never changes: a reload replaces it.
type loadout struct {
	channels []*channel
	queues   map[repository.QueueID]*Queue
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

// load opens the channels that are not loaded as they are, and makes the files
// the node's loadout. It starts and stops nothing. After an error nothing has changed.
func (e *Engine) load(ctx context.Context, files []*config.Channel) (err error) {
	before, after := e.loaded(), &loadout{queues: map[repository.QueueID]*Queue{}}
	var fresh []*channel
	defer func() {
		if err != nil {
			for _, c := range fresh {
				c.close()
			}
		}
	}()
	for _, file := range files {
		c := before.channel(file.Name)
		if c == nil || c.Inputs != file.Inputs {
			c, err = e.open(ctx, file)
			if fresh = append(fresh, c); err != nil {
				return fmt.Errorf("channel %s: %s", c.Name, file.Redactor.String(err.Error()))
			}
		}
		after.channels = append(after.channels, c)
		for _, q := range c.queues {
			after.queues[q.queue.ID] = q
		}
	}
	links, err := after.links()
	if err != nil {
		return err
	}
	e.readingHalts.Lock()
	defer e.readingHalts.Unlock()
	if err := e.setValves(ctx, fresh); err != nil {
		return fmt.Errorf("cannot read which channels are stopped: %s", repository.Cause(err))
	}
	for id, q := range after.queues {
		q.queue.Link(links[id])
	}
	for id, q := range after.queues {
		if old := before.queues[id]; old != nil && old != q {
			old.queue.Bequeath(q.queue)
		}
	}
	e.loadout.Store(after)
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
