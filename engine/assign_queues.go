package engine

import (
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// assignQueues assigns an owner to each queue that at least one peer is ready to dispatch. It moves as few queues as
// it can: a queue leaves its owner only for a node that has at least two fewer. Every node gets the same answer
// from the same view.
func assignQueues(peers []cluster.Peer, owners map[record.QueueID]cluster.NodeID) map[record.QueueID]cluster.NodeID {
	ready := map[record.QueueID][]cluster.NodeID{}
	for _, p := range peers {
		for _, id := range p.Queues {
			ready[id] = append(ready[id], p.ID)
		}
	}
	ids := slices.Sorted(maps.Keys(ready))
	plan := make(map[record.QueueID]cluster.NodeID, len(ids))
	load := map[cluster.NodeID]int{}
	for _, id := range ids {
		if slices.Contains(ready[id], owners[id]) {
			plan[id] = owners[id]
			load[owners[id]]++
		}
	}
	leastLoaded := func(id record.QueueID) cluster.NodeID {
		return slices.MinFunc(ready[id], func(a, b cluster.NodeID) int { return load[a] - load[b] })
	}
	for _, id := range ids {
		if _, owned := plan[id]; !owned {
			plan[id] = leastLoaded(id)
			load[plan[id]]++
		}
	}
	for {
		// The move with the largest difference in load comes first, so that no node both loses and gains a queue.
		best := record.QueueID(0)
		largest := 1
		for _, id := range ids {
			if difference := load[plan[id]] - load[leastLoaded(id)]; difference > largest {
				best = id
				largest = difference
			}
		}
		if largest == 1 {
			return plan
		}
		to := leastLoaded(best)
		load[plan[best]]--
		load[to]++
		plan[best] = to
	}
}
