package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
)

// seenOf returns the bodies of one key that the device one has seen.
func (r *rig) seenOf(key string) (bodies []string) {
	for _, c := range r.callsOf("one") {
		if c.key == key {
			bodies = append(bodies, c.body)
		}
	}
	return bodies
}

func TestKeysRunSideBySideAndLanesShareCommits(t *testing.T) {
	t.Parallel()
	const lanes, rounds = 16, 10
	r := newRig(t, channel(fmt.Sprintf("concurrency: %d, order_by: .customer", lanes), one))
	// No message ends before all of its round have begun.
	var met [rounds]sync.WaitGroup
	var bodies []string
	for round := range rounds {
		met[round].Add(lanes)
		for customer := range lanes {
			bodies = append(bodies, fmt.Sprintf(`{"round": %d, "customer": %d}`, round, customer))
		}
	}
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		round := &met[slices.Index(bodies, string(m.Body()))/lanes]
		round.Done()
		round.Wait()
		return devices.Pass()
	})
	r.send("the source's key", bodies...)
	r.await(counts{Processed: lanes * rounds})
	equal(t, "the messages of customer 3", len(r.seenOf("3")), rounds)

	var commits int
	r.must(r.connect().QueryRow(t.Context(), `SELECT count(DISTINCT xmin::text) FROM sluice.outcome`).Scan(&commits))
	if commits >= lanes*rounds {
		t.Errorf("%d messages took %d commits", lanes*rounds, commits)
	}
}

func TestAHeldErrorStopsItsOwnKeyUntilItIsDealtWith(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	for action, want := range map[record.Action]counts{
		record.Requeue: {Processed: 5}, record.Shelve: {Processed: 4, Shelved: 1}, record.Purge: {Processed: 4},
	} {
		t.Run(string(action), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("concurrency: 4, on_error: hold, empty_sleep: 1h", one))
			r.answer("one", devices.Fail(errors.New("402")), "a1")
			ids := r.send("a", "a1", "a2")
			r.await(counts{Errored: 1, Queued: 1})
			r.restart()
			r.send("a", "a3")
			r.send("b", "b1", "b2")
			r.await(counts{Errored: 1, Queued: 2, Processed: 2})
			keys, err := r.q.StoppedKeys(t.Context())
			r.must(err)
			equal(t, "the stopped keys", fmt.Sprint(keys), "[{a <nil> "+ids[0]+"}]")

			r.script("one", nil)
			r.act(operate.BulkAction{Action: action, IDs: ids[:1]})
			r.await(want)
			equalAll(t, "the calls of the key", slices.Compact(r.seenOf("a")), "a1", "a2", "a3")
		})
	}
}

func TestAStuckKeyWithADeepBacklogStarvesNoOther(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	// This is more than the owner keeps in memory.
	const depth = 12_000
	for name, stuck := range map[string]devices.Result{"retrying": devices.Cancel(errors.New("503")), "held": devices.Fail(errors.New("402"))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("concurrency: 2, on_error: hold", one))
			r.answer("one", stuck, "0")
			r.send("stuck", numbers(depth)...)
			r.send("free", "before the restart")
			want := counts{Queued: depth, Processed: 1}
			if name == "held" {
				want.Queued, want.Errored = depth-1, 1
			}
			r.await(want)
			r.restart()
			r.send("free", "after it")
			want.Processed++
			r.await(want)
			equalAll(t, "the calls of the stuck key", slices.Compact(r.seenOf("stuck")), "0")
		})
	}
}
