package engine

import (
	"fmt"

	"github.com/sluice-engine/sluice/engine/queue"
)

// link gives each queue the queues that its stage hands over to.
func (e *Engine) link() error {
	byAddress := make(map[string]*queue.Queue, len(e.queues))
	for _, q := range e.queues {
		byAddress[q.queue.Address()] = q.queue
	}
	for address, q := range byAddress {
		for _, to := range q.Stage.Targets() {
			if byAddress[to] == nil {
				return fmt.Errorf("the queue %s hands over to %s, which is not loaded", address, to)
			}
			q.Targets[to] = queue.Target{Queue: byAddress[to]}
		}
	}
	for _, q := range byAddress {
		for to, target := range q.Targets {
			target.Cyclic = reaches(target.Queue, q, map[*queue.Queue]bool{})
			q.Targets[to] = target
		}
	}
	return nil
}

// reaches reports whether a message can get from one queue to another.
func reaches(from, to *queue.Queue, seen map[*queue.Queue]bool) bool {
	if from == to {
		return true
	}
	seen[from] = true
	for _, next := range from.Targets {
		if !seen[next.Queue] && reaches(next.Queue, to, seen) {
			return true
		}
	}
	return false
}
