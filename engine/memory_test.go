package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// newSmallMemoryRig returns a rig with a small memory budget: 384 KB for the lanes, and 256 KB for the cache and for reading ahead.
func newSmallMemoryRig(t *testing.T, channels ...string) *rig {
	return newRigWith(t, enginetest.Setup{Channels: channels, Options: engine.Options{MemoryBudget: devices.MB}})
}

func kilobytes(n int) string { return strings.Repeat("x", n<<10) }

func (r *rig) memory(part string) budget.Stats {
	for _, use := range r.Memory() {
		if use.Part == part {
			return use
		}
	}
	r.t.Fatalf("the budget has no part %q", part)
	return budget.Stats{}
}

func (r *rig) awaitMemory(part string, condition func(budget.Stats) bool) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if use := r.memory(part); !condition(use) {
			return fmt.Errorf("the budget has %+v", use)
		}
		return nil
	})
}

func unused(u budget.Stats) bool { return u.Used == 0 }

func TestALaneAtAFullTargetLeavesItMemoryToDrain(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newSmallMemoryRig(t, channel("", "- {name: next, type: queue, quota: {messages: 1}}\n", one))
	next := r.MustQueue(t, "c", "next")
	r.must(next.Pause(t.Context(), "test", ""))
	r.send("", kilobytes(2000), kilobytes(2000))
	enginetest.AwaitCounts(t, next, counts{Queued: 1})
	r.awaitMemory("lanes", func(u budget.Stats) bool { return u.Used > u.Limit })
	r.must(next.Resume(t.Context()))
	enginetest.AwaitCounts(t, next, counts{Processed: 2})
	r.awaitMemory("lanes", unused)
}

func TestAPauseStopsALaneThatWaitsForMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newSmallMemoryRig(t, channel("", one), "name: other\ndevices:\n- {name: q, type: queue}\n"+two)
	hang, endHang := context.WithCancel(t.Context())
	defer endHang()
	r.script("two", func(context.Context, *devices.Message) devices.Result { <-hang.Done(); return devices.Pass() })
	enginetest.Enqueue(t, r.MustQueue(t, "other", "q"), "", kilobytes(2000))
	r.awaitCalls("two", 1)
	r.send("", "waits")
	r.awaitMemory("lanes", func(u budget.Stats) bool { return u.Waiting == 1 })
	r.must(r.q.Pause(t.Context(), "test", ""))
	endHang()
	r.awaitMemory("lanes", unused)
	r.wantSeen("one")
	r.must(r.q.Resume(t.Context()))
	r.await(counts{Processed: 1})
}

func TestTheCacheKeepsToTheBudgetAndAStoppedQueueGivesItUp(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	r := newSmallMemoryRig(t, channel("empty_sleep: 500ms", one))
	r.send("", "first")
	r.await(counts{Processed: 1})
	hang, endHang := context.WithCancel(t.Context())
	defer endHang()
	r.script("one", func(context.Context, *devices.Message) devices.Result { <-hang.Done(); return devices.Pass() })
	var most devices.Size
	for range 10 {
		r.send("", kilobytes(70))
		most = max(most, r.memory("ahead").Used)
	}
	if most == 0 || most > r.memory("ahead").Limit {
		t.Errorf("the cache came to %d bytes", most)
	}
	r.awaitMemory("ahead", func(u budget.Stats) bool { return u.Used <= u.Limit/2 })
	endHang()
	r.await(counts{Processed: 11})
	r.awaitMemory("ahead", unused)
}
