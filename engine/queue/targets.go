package queue

import (
	"fmt"
	"slices"
)

// A Target is a queue that a stage hands messages over to.
type Target struct {
	*Queue
	// Cyclic says that the target can hand messages back. Its quota is then
	// ignored, because otherwise two full queues could wait for each other forever.
	Cyclic bool
}

// Targets returns each queue that the stage hands over to, by its address.
func (q *Queue) Targets() map[string]Target { return *q.targets.Load() }

// SetTargets sets the targets. It must be called before the first message, and again after each reload.
func (q *Queue) SetTargets(targets map[string]Target) { q.targets.Store(&targets) }

// FindTargets returns the targets of each queue. It fails if a target is not one of the queues.
func FindTargets(queues []*Queue) (map[*Queue]map[string]Target, error) {
	byAddress := make(map[string]*Queue, len(queues))
	for _, q := range queues {
		byAddress[q.Address()] = q
	}
	all := make(map[*Queue]map[string]Target, len(queues))
	for address, q := range byAddress {
		all[q] = map[string]Target{}
		for _, to := range q.Stage.Targets() {
			if byAddress[to] == nil {
				return nil, fmt.Errorf("the queue %s hands over to %s, which is not loaded", address, to)
			}
			all[q][to] = Target{Queue: byAddress[to], Cyclic: Reaches(byAddress, to, address)}
		}
	}
	return all, nil
}

// Reaches reports whether a message can get from one queue to another, directly or through others.
func Reaches(byAddress map[string]*Queue, from, to string) bool {
	seen := map[string]bool{}
	var search func(address string) bool
	search = func(address string) bool {
		if address == to {
			return true
		}
		if seen[address] || byAddress[address] == nil {
			return false
		}
		seen[address] = true
		return slices.ContainsFunc(byAddress[address].Stage.Targets(), search)
	}
	return search(from)
}
