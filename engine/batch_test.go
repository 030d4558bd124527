package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const bulk = "- {name: bulk, type: bulk}\n"

// A bulkDevice takes batches, notes each as its bodies joined by commas, and answers by body.
type bulkDevice struct {
	mu      sync.Mutex
	batches []string
	answer  func(body string) devices.Result
}

func (d *bulkDevice) Process(ctx context.Context, m *devices.Message) devices.Result {
	return d.ProcessBatch(ctx, []*devices.Message{m})[0]
}

func (d *bulkDevice) ProcessBatch(_ context.Context, messages []*devices.Message) (results []devices.Result) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var bodies []string
	for _, m := range messages {
		bodies = append(bodies, string(m.Body()))
		results = append(results, devices.Pass())
		if d.answer != nil {
			results[len(results)-1] = d.answer(string(m.Body()))
		}
	}
	d.batches = append(d.batches, strings.Join(bodies, ","))
	return results
}

func (d *bulkDevice) want(t *testing.T, batches ...string) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	equalAll(t, "the batches", d.batches, batches...)
}

func newBulkRig(t *testing.T, d *bulkDevice, settings string) *rig {
	kind := devices.DestinationKind("bulk", "Takes batches.", struct{}{}, func(struct{}, devices.Env) (devices.Processor, error) {
		return d, nil
	})
	return newRigWith(t, enginetest.Setup{Channels: []string{channel("mode: batch, "+settings, bulk)}, Kinds: []devices.Kind{kind}})
}

func TestABatchIsCappedByCountAndByBytes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for a less common case")
	}
	t.Parallel()
	d, big, half := new(bulkDevice), strings.Repeat("B", 3000), strings.Repeat("h", 600)
	r := newBulkRig(t, d, "batch: {max_count: 3, max_bytes: 1KB}")
	r.send("", "1", "2", "3", "4", big, half, half, "5")
	r.await(counts{Processed: 8})
	d.want(t, "1,2,3", "4", big, half, half+",5")
}

func TestEachMessageOfABatchHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	d := &bulkDevice{answer: func(body string) devices.Result {
		return map[string]devices.Result{"good": devices.Pass(), "spam": devices.Filter("spam"), "bad": devices.Fail(errors.New("422"))}[body]
	}}
	r := newBulkRig(t, d, "cache: 0")
	ids := r.send("", "good", "spam", "bad", "forgotten", "good")
	r.await(counts{Processed: 2, Filtered: 1, Errored: 2})
	d.want(t, "good,spam,bad,forgotten,good")
	equal(t, "the reason for the forgotten slot", r.message(ids[3]).Reason, "the device gave no result")
}

func TestAPanicInABatchErrorsOnlyItsMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newBulkRig(t, &bulkDevice{answer: func(body string) devices.Result {
		if body == "poison" {
			panic("cannot read it")
		}
		return devices.Pass()
	}}, "cache: 0")
	ids := r.send("", "1", "poison", "2")
	r.await(counts{Processed: 2, Errored: 1})
	equal(t, "the reason", r.message(ids[1]).Reason, "the device panicked: cannot read it")
}

func TestACancelInABatchStopsOnlyItsKeyAndCostsTheOthersNoAttempt(t *testing.T) {
	t.Parallel()
	var cancelled bool
	d := &bulkDevice{answer: func(body string) devices.Result {
		if body == "a1" && !cancelled {
			cancelled = true
			return devices.Cancel(errors.New("503"))
		}
		return devices.Pass()
	}}
	r := newBulkRig(t, d, "cache: 0")
	m := enginetest.Message
	ids := r.emit(m("", "a", "a1"), m("", "b", "b1"), m("", "a", "a2"), m("", "b", "b2"))
	r.await(counts{Processed: 4})
	d.want(t, "a1,b1", "b2", "a1", "a2")
	equal(t, "the attempts of a2", r.message(ids[2]).Attempts, 1)
}

func TestABatchLingersUntilItIsFull(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	d := new(bulkDevice)
	r := newBulkRig(t, d, "batch: {max_count: 3, linger: 1h}")
	for _, body := range numbers(4) {
		r.send("", body)
	}
	r.await(counts{Processed: 3, Queued: 1})
	r.restart(channel("mode: batch, batch: {max_count: 3, linger: 50ms}", bulk))
	r.await(counts{Processed: 4})
	d.want(t, "0,1,2", "3")
}

func TestAStopLeavesTheRestOfABatchQueued(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a node for an edge case")
	}
	t.Parallel()
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel("mode: batch", one, two)}})
	r.script("two", func(ctx context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) != "2" {
			return devices.Pass()
		}
		<-ctx.Done()
		return devices.Fail(ctx.Err())
	})
	r.send("", numbers(5)...)
	r.awaitCalls("two", 3)
	r.StopNow()
	r.script("two", nil)
	r.restart(channel("mode: batch, disabled: true", one, two))
	r.await(counts{Processed: 2, Queued: 3})

	r.restart(channel("mode: batch", one, two))
	r.await(counts{Processed: 5})
	r.wantSeen("one", numbers(5)...)
	r.wantSeen("two", "0", "1", "2", "2", "3", "4")
}
