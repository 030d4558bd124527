package engine

import (
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/repository"
)

// spread returns the node that should own each queue that some peer is ready
// for. It moves as few as it can: a queue leaves its owner only for a node
// that has at least two fewer. Every node gets the same answer from the same view.
func spread(peers []repository.Peer, owners map[repository.QueueID]repository.NodeID) map[repository.QueueID]repository.NodeID {
	ready := map[repository.QueueID][]repository.NodeID{}
	for _, p := range peers {
		for _, id := range p.Queues {
			ready[id] = append(ready[id], p.ID)
		}
	}
	ids := slices.Sorted(maps.Keys(ready))
	plan, load := make(map[repository.QueueID]repository.NodeID, len(ids)), map[repository.NodeID]int{}
	for _, id := range ids {
		if slices.Contains(ready[id], owners[id]) {
			plan[id] = owners[id]
			load[owners[id]]++
		}
	}
	lightest := func(id repository.QueueID) repository.NodeID {
		return slices.MinFunc(ready[id], func(a, b repository.NodeID) int { return load[a] - load[b] })
	}
	for _, id := range ids {
		if _, owned := plan[id]; !owned {
			plan[id] = lightest(id)
			load[plan[id]]++
		}
	}
	for {
		// The steepest move comes first, so that no node gives a queue up only to be given another.
		best, steepest := repository.QueueID(0), 1
		for _, id := range ids {
			if fall := load[plan[id]] - load[lightest(id)]; fall > steepest {
				best, steepest = id, fall
			}
		}
		if steepest == 1 {
			return plan
		}
		to := lightest(best)
		load[plan[best]]--
		load[to]++
		plan[best] = to
	}
}
