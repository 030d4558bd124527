package engine

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/proptest"
	"github.com/sluice-engine/sluice/repository"
)

func TestSpreadIsEvenAndComesToRest(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		queues := rapid.SliceOfDistinct(rapid.Map(rapid.IntRange(1, 30), func(n int) repository.QueueID { return repository.QueueID(n) }), rapid.ID)
		var peers []repository.Peer
		same, all := rapid.Bool().Draw(t, "same files"), queues.Draw(t, "all")
		for id := range repository.NodeID(rapid.IntRange(1, 5).Draw(t, "nodes")) {
			if peers = append(peers, repository.Peer{ID: id + 1, Queues: all}); !same {
				peers[id].Queues = queues.Draw(t, "own")
			}
		}
		owners := map[repository.QueueID]repository.NodeID{}
		for _, id := range all {
			owners[id] = repository.NodeID(rapid.IntRange(0, len(peers)).Draw(t, "owner"))
		}

		plan, load := spread(peers, owners), map[repository.NodeID]int{}
		for id, node := range plan {
			if load[node]++; !slices.Contains(peers[node-1].Queues, id) {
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
		if again := spread(peers, plan); !maps.Equal(again, plan) {
			t.Fatalf("the plan %v becomes %v", plan, again)
		}
		// No move is wasted.
		gives, gets := map[repository.NodeID]bool{}, map[repository.NodeID]bool{}
		for id, node := range plan {
			if owners[id] != node {
				gives[owners[id]], gets[node] = true, true
			}
		}
		for node := range gets {
			if same && gives[node] {
				t.Fatalf("the node %d both gives and gets, from %v to %v", node, owners, plan)
			}
		}
	})
}
