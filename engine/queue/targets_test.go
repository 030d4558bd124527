package queue

import (
	"maps"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
)

// branchingQueue returns the queue c/name, with a branch to each of the named queues.
func branchingQueue(name string, targets ...string) *Queue {
	branch := new(config.Branch)
	for _, target := range targets {
		branch.Routes = append(branch.Routes, config.Route{To: "c/" + target})
	}
	return &Queue{Options: Options{Stage: &stage.Stage{Channel: "c", Queue: name, Devices: []stage.Device{{Branch: branch}}}}}
}

func TestOnlyTargetsThatLeadBackAreCyclic(t *testing.T) {
	all, err := FindTargets([]*Queue{
		branchingQueue("in", "a"),
		branchingQueue("a", "b"), branchingQueue("b", "c", "out"), branchingQueue("c", "a"),
		branchingQueue("out", "out"),
	})
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]bool{}
	for q, targets := range all {
		for _, target := range targets {
			got[q.Stage.Queue+" to "+target.Stage.Queue] = target.Cyclic
		}
	}
	want := map[string]bool{"in to a": false, "a to b": true, "b to c": true, "c to a": true, "b to out": false, "out to out": true}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATargetThatIsNotLoadedIsAnError(t *testing.T) {
	_, err := FindTargets([]*Queue{branchingQueue("a", "missing")})
	if err == nil || !strings.Contains(err.Error(), "c/missing") {
		t.Errorf("got the error %v", err)
	}
}
