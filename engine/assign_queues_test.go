package engine

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
	"github.com/sluice-engine/sluice/repository/cluster"
)

func TestTheAssignmentOfQueuesIsEvenAndStable(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		queues := rapid.SliceOfDistinct(rapid.Map(rapid.IntRange(1, 30), func(n int) record.QueueID { return record.QueueID(n) }), rapid.ID)
		var peers []cluster.Peer
		same, all := rapid.Bool().Draw(t, "same files"), queues.Draw(t, "all")
		for id := range cluster.NodeID(rapid.IntRange(1, 5).Draw(t, "nodes")) {
			peers = append(peers, cluster.Peer{ID: id + 1, Queues: all})
			if !same {
				peers[id].Queues = queues.Draw(t, "own")
			}
		}
		owners := map[record.QueueID]cluster.NodeID{}
		for _, id := range all {
			owners[id] = cluster.NodeID(rapid.IntRange(0, len(peers)).Draw(t, "owner"))
		}

		plan := assignQueues(peers, owners)
		load := map[cluster.NodeID]int{}
		for id, node := range plan {
			load[node]++
			if !slices.Contains(peers[node-1].Queues, id) {
				t.Fatalf("the queue %d goes to the node %d, which has not loaded it", id, node)
			}
		}
		for _, p := range peers {
			for _, id := range p.Queues {
				if plan[id] == 0 || load[plan[id]] > load[p.ID]+1 {
					t.Fatalf("the queue %d is left with the node %d and not given to %d, at loads of %v", id, plan[id], p.ID, load)
				}
			}
		}
		if again := assignQueues(peers, plan); !maps.Equal(again, plan) {
			t.Fatalf("the plan %v becomes %v", plan, again)
		}
		// No move is wasted.
		gives, gets := map[cluster.NodeID]bool{}, map[cluster.NodeID]bool{}
		for id, node := range plan {
			if owners[id] != node {
				gives[owners[id]] = true
				gets[node] = true
			}
		}
		for node := range gets {
			if same && gives[node] {
				t.Fatalf("the node %d both gives and gets, from %v to %v", node, owners, plan)
			}
		}
	})
}
