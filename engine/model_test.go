package engine_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

var (
	modelSeed  = flag.Uint64("model.seed", 1, "the first seed of the model test")
	modelSeeds = flag.Uint64("model.seeds", 1, "how many seeds the model test runs")
)

const (
	modelSteps = 40
	modelBatch = 8
)

// modelSettings are one queue's.
type modelSettings struct {
	mode  string
	lanes int
	hold  bool
	// device is the type of the queue's devices: single, batcher or keeper.
	device   string
	uncached bool
}

// modelChannels has the queues of each channel. A second queue has several
// lanes, since the order in which different keys reach it is undefined.
var modelChannels = map[string][]modelSettings{
	"regular": {{mode: "regular", lanes: 1, device: "single"}},
	"regular-hold": {
		{mode: "regular", lanes: 1, hold: true, device: "single", uncached: true},
		{mode: "batch", lanes: 2, device: "keeper"},
	},
	"lanes": {
		{mode: "regular", lanes: 4, device: "single", uncached: true},
		{mode: "regular", lanes: 2, hold: true, device: "single"},
	},
	"lanes-hold": {{mode: "regular", lanes: 4, hold: true, device: "single"}},
	"batch":      {{mode: "batch", lanes: 1, device: "single", uncached: true}},
	"batch-hold": {{mode: "batch", lanes: 1, hold: true, device: "batcher"}},
	"batch-lanes": {
		{mode: "batch", lanes: 3, device: "batcher"},
		{mode: "regular", lanes: 3, device: "single", uncached: true},
	},
	"batch-lanes-hold": {{mode: "batch", lanes: 3, hold: true, device: "single"}},
	"keeper":           {{mode: "batch", lanes: 1, device: "keeper"}},
	"keeper-lanes-hold": {
		{mode: "batch", lanes: 3, hold: true, device: "keeper", uncached: true},
		{mode: "batch", lanes: 2, hold: true, device: "batcher"},
	},
	"synchronous": {{mode: "synchronous", lanes: 1, device: "single"}},
	"synchronous-queued": {
		{mode: "synchronous", lanes: 3, device: "single", uncached: true},
		{mode: "regular", lanes: 2, hold: true, device: "single"},
	},
}

// A seed fixes the steps and each message's outcomes. It leaves open how the
// lanes and the steps interleave, so a failure prints what did happen.
func TestModelAgreesWithTheQueues(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs random steps in many configurations")
	}
	t.Parallel()
	for name, queues := range modelChannels {
		for seed := *modelSeed; seed < *modelSeed+*modelSeeds; seed++ {
			t.Run(fmt.Sprintf("%s/%d", name, seed), func(t *testing.T) {
				t.Parallel()
				d := modelStart(t, name, seed, queues)
				for range modelSteps {
					d.step()
				}
				d.drain()
			})
		}
	}
}

func modelStart(t *testing.T, name string, seed uint64, queues []modelSettings) *modelDriver {
	x := &model{seed: seed, named: map[string]*modelMessage{}}
	text := "name: c\ndevices:\n- {name: in, type: tap}\n"
	var kinds []devices.Kind
	for i, s := range queues {
		q := &modelQueue{
			modelSettings: s, name: []string{"q", "q2"}[i], devices: [][]string{{"first", "second"}, {"third"}}[i],
			paused: map[string]time.Time{}, resumed: map[string]time.Time{}, calls: map[*[]string]bool{},
		}
		x.queues = append(x.queues, q)
		if i > 0 {
			x.queues[i-1].next = q
		}
		text += q.yaml()
		for _, device := range q.devices {
			kinds = append(kinds, modelSingle{x, q, device}.kind())
		}
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("-model.seed=%d, on this channel:\n%s%s", seed, text, strings.Join(x.log, "\n"))
		}
	})
	var source [32]byte
	copy(source[:], fmt.Sprint(seed, name))
	r := newRigWith(t, enginetest.Setup{Channels: []string{text}, Kinds: kinds})
	return &modelDriver{rig: r, x: x, conn: r.connect(), random: rand.New(rand.NewChaCha8(source)), stored: map[string]string{}}
}

// yaml returns the queue and its devices. It has no safety poll, which would hide a missed wake-up.
func (q *modelQueue) yaml() string {
	text := fmt.Sprintf("- {name: %s, type: queue, mode: %s, concurrency: %d, batch: {max_count: %d}, empty_sleep: 1h",
		q.name, q.mode, q.lanes, modelBatch)
	if q.hold {
		text += ", on_error: hold"
	}
	if q.uncached {
		text += ", cache: 0"
	}
	text += "}\n"
	for _, device := range q.devices {
		text += fmt.Sprintf("- {name: %s, type: %[1]s, retry: {attempts: %d, initial: %s}}\n", device, modelAttempts, modelBackoff)
	}
	return text
}

// The three types of device, which all leave their calls to the model.
type (
	modelSingle struct {
		x     *model
		queue *modelQueue
		name  string
	}
	modelBatcher struct{ modelSingle }
	modelKeeper  struct{ modelBatcher }
)

func (d modelSingle) kind() devices.Kind {
	types := map[string]devices.Processor{"single": d, "batcher": modelBatcher{d}, "keeper": modelKeeper{modelBatcher{d}}}
	return devices.ProcessorKind(d.name, "Does what the model says.", struct{}{},
		func(struct{}, devices.Env) (devices.Processor, error) { return types[d.queue.device], nil })
}

func (d modelSingle) Process(_ context.Context, m *devices.Message) devices.Result {
	return d.x.call(d.queue, d.name, []*devices.Message{m})[0]
}

func (d modelBatcher) ProcessBatch(_ context.Context, messages []*devices.Message) []devices.Result {
	return d.x.call(d.queue, d.name, messages)
}

func (modelKeeper) KeepsKeyOrder() {}
