package engine

import (
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/engine/queue"
)

// link gives each queue the queues that its stage hands over to.
func (e *Engine) link() error {
	byAddress := make(map[string]*queue.Queue, len(e.loaded().queues))
	for _, q := range e.loaded().queues {
		byAddress[q.queue.Address()] = q.queue
	}
	for address, q := range byAddress {
		targets := map[string]queue.Target{}
		for _, to := range q.Stage.Targets() {
			if byAddress[to] == nil {
				return fmt.Errorf("the queue %s hands over to %s, which is not loaded", address, to)
			}
			targets[to] = queue.Target{Queue: byAddress[to], Cyclic: reaches(byAddress, to, address, map[string]bool{})}
		}
		q.Link(targets)
	}
	return nil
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
