package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestExpireAfterFiltersWhateverBlocksAMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for real time-outs")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		settings string
		result   devices.Result
	}{
		"disabled":    {", disabled: true", devices.Pass()},
		"delay":       {"", devices.Delay(time.Now().Add(time.Hour))},
		"outage":      {"", devices.Cancel(errors.New("down"))},
		"full target": {"", devices.Pass()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel("empty_sleep: 1h, expire_after: 400ms"+c.settings, one,
				"- {name: next, type: queue, disabled: true, quota: {messages: 1}}\n"))
			enginetest.Enqueue(t, r.queueAt("c/next"), "", "fills it")
			r.answer("one", c.result)
			ids := r.send("", "a", "b")
			r.await(counts{Filtered: 2})
			for _, id := range ids {
				m := r.message(id)
				equal(t, "the reason", m.Reason, "it expired after waiting 400ms")
				equal(t, "it had its time", m.TriedAt.Sub(m.ReceivedAt) >= 400*time.Millisecond, true)
			}
			equalAll(t, "the target", r.bodiesIn("c/next"), "fills it")
		})
	}
}

func TestExpireAfterFiltersEachMessageOnceWhileLanesRun(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("concurrency: 8, expire_after: 300ms", one))
	r.answer("one", devices.Cancel(errors.New("down")))
	for round := range int64(2) {
		var messages []*devices.Message
		for i := range 400 {
			messages = append(messages, enginetest.Message("", fmt.Sprint(i%8), ""))
		}
		r.emit(messages...)
		r.await(counts{Filtered: 400 * (round + 1)})
	}
}

func TestExpireAfterStartsAgainAtARequeue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	r := newRig(t, channel("expire_after: 1h, disabled: true", one))
	ids := r.send("", "old")
	r.ageByTwoHours()
	r.restart(channel("expire_after: 1h", one))
	r.await(counts{Filtered: 1})
	r.wantSeen("one")
	r.act(operate.BulkAction{Action: record.Requeue, IDs: ids})
	r.await(counts{Processed: 1})
}

func TestExpiryReachesADelayThatWasMadeWithoutIt(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.answer("one", devices.Delay(time.Now().Add(time.Hour)))
	r.send("", "late")
	r.await(counts{Delayed: 1})
	r.restart(channel("expire_after: 100ms", one))
	r.await(counts{Filtered: 1})
}
