package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

var (
	doubtful   = devices.Fail(devices.Doubtful(errors.New("the partner answered 500")))
	unanswered = devices.Fail(devices.Unanswered(errors.New("no answer")))
)

// doubtAttempts is the retry policy of the partner's device.
const doubtAttempts = 2

// A partnerModel is a partner that has outages and bad messages. It notes every
// call, and says from those alone what the engine was allowed to do.
type partnerModel struct {
	sync.Mutex
	modelSettings
	// outage is the result of every call, unless it is zero.
	outage   devices.Result
	messages []*partnerMessage
	named    map[string]*partnerMessage
	// clock counts the calls, and passes has those that passed.
	clock  int
	passes []int
	log    []string
	fault  error
}

type partnerMessage struct {
	name, key, id string
	// result is what it gets outside an outage.
	result devices.Result
	// doubts are the calls in which it had a doubtful failure, and taken is the first in which the partner took it.
	doubts     []int
	taken      int
	unanswered bool
}

// mustKeepOrder reports whether two messages must keep their order.
func (x *partnerModel) mustKeepOrder(a, b *partnerMessage) bool {
	strict := x.lanes == 1 && x.mode == "regular"
	sameKey := a.key != "" && a.key == b.key
	return strict || sameKey
}

func (x *partnerModel) Process(_ context.Context, given *devices.Message) devices.Result {
	x.Lock()
	defer x.Unlock()
	m := x.named[string(given.Body())]
	result := m.result
	if x.outage.Outcome != "" {
		result = x.outage
	}
	x.clock++
	x.log = append(x.log, fmt.Sprintf("    %d: %s[%s] %s %s", x.clock, m.name, m.key, result.Outcome, result.Reason))
	if given.Unanswered != m.unanswered {
		x.fault = fmt.Errorf("%s came with Unanswered %t", m.name, given.Unanswered)
	}
	for _, later := range x.messages[slices.Index(x.messages, m)+1:] {
		switch {
		case !x.mustKeepOrder(m, later):
		case later.taken != 0 && later.taken < x.clock:
			x.fault = fmt.Errorf("%s was sent after the partner took %s", m.name, later.name)
		case len(later.doubts) > 0 && x.hold:
			x.fault = fmt.Errorf("%s was sent after %s, under on_error: hold", m.name, later.name)
		case m.unanswered && slices.ContainsFunc(later.doubts, func(call int) bool { return call > m.doubts[len(m.doubts)-1] }):
			x.fault = fmt.Errorf("%s overtook %s, which had no answer", later.name, m.name)
		}
	}
	if result.Doubtful {
		m.doubts = append(m.doubts, x.clock)
	}
	if result.Outcome == devices.Passed {
		x.passes = append(x.passes, x.clock)
	}
	if m.taken == 0 && (result.Outcome == devices.Passed || result.Unanswered) {
		m.taken = x.clock
	}
	m.unanswered = m.unanswered || result.Unanswered
	return result
}

// mayError reports whether the calls allow a message to be errored.
func (x *partnerModel) mayError(m *partnerMessage) bool {
	if len(m.doubts) == 0 {
		return false
	}
	last := m.doubts[len(m.doubts)-1]
	if len(m.doubts) > doubtAttempts &&
		slices.ContainsFunc(x.passes, func(call int) bool { return m.doubts[doubtAttempts-1] < call && call < last }) {
		return true
	}
	// Otherwise a probe must have overtaken it, after its attempts.
	return len(m.doubts) >= doubtAttempts && !m.unanswered && !x.hold &&
		slices.ContainsFunc(x.messages[slices.Index(x.messages, m)+1:], func(later *partnerMessage) bool {
			return later.taken > last && (x.lanes == 1 || x.mustKeepOrder(m, later))
		})
}

type partnerKeeper struct{ *partnerModel }

func (partnerKeeper) KeepsKeyOrder() {}

func (d partnerKeeper) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results, broken := make([]devices.Result, len(messages)), map[string]bool{}
	for i, m := range messages {
		if !broken[m.Key] {
			results[i] = d.Process(ctx, m)
			broken[m.Key] = m.Key != "" && results[i].Outcome != devices.Passed
		}
	}
	return results
}

func TestModelAgreesOnDoubtfulFailures(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs random steps in many configurations")
	}
	t.Parallel()
	for name, settings := range map[string]modelSettings{
		"regular":     {mode: "regular", lanes: 1},
		"lanes":       {mode: "regular", lanes: 4},
		"lanes-hold":  {mode: "regular", lanes: 4, hold: true},
		"batch":       {mode: "batch", lanes: 1},
		"batch-lanes": {mode: "batch", lanes: 3, uncached: true},
		"keeper":      {mode: "batch", lanes: 1, device: "keeper"},
	} {
		for seed := *modelSeed; seed < *modelSeed+*modelSeeds; seed++ {
			t.Run(fmt.Sprintf("%s/%d", name, seed), func(t *testing.T) {
				t.Parallel()
				d := startPartnerDriver(t, settings, seed)
				for range modelSteps {
					d.step()
				}
				d.drain()
			})
		}
	}
}

// A partnerDriver is the source and the operator, and begins and ends the partner's outages.
type partnerDriver struct {
	*rig
	x      *partnerModel
	random *rand.Rand
}

func startPartnerDriver(t *testing.T, s modelSettings, seed uint64) *partnerDriver {
	x := &partnerModel{modelSettings: s, named: map[string]*partnerMessage{}}
	kind := devices.DestinationKind("partner", "Does what the model says.", struct{}{}, func(struct{}, devices.Env) (devices.Processor, error) {
		if s.device == "keeper" {
			return partnerKeeper{x}, nil
		}
		return x, nil
	})
	text := "name: c\ndevices:\n- {name: in, type: tap}\n" + (&modelQueue{modelSettings: s, name: "q"}).yaml() + one +
		fmt.Sprintf("- {name: partner, type: partner, retry: {attempts: %d, initial: %s}}\n", doubtAttempts, modelBackoff)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("-model.seed=%d, on this channel:\n%s%s", seed, text, strings.Join(x.log, "\n"))
		}
	})
	var source [32]byte
	copy(source[:], fmt.Sprint(seed, s))
	r := newRigWith(t, enginetest.Setup{Channels: []string{text}, Kinds: []devices.Kind{kind}})
	return &partnerDriver{rig: r, x: x, random: rand.New(rand.NewChaCha8(source))}
}

func (d *partnerDriver) change(note string, f func()) {
	d.x.Lock()
	defer d.x.Unlock()
	d.must(d.x.fault)
	d.x.log = append(d.x.log, note)
	f()
}

func (d *partnerDriver) step() {
	roll := d.random.IntN(100)
	switch {
	case roll < 40:
		d.enqueue(modelPick(d.random, modelKeys...), devices.Pass())
	case roll < 48:
		d.enqueue(modelPick(d.random, modelKeys...), doubtful)
	case roll < 58:
		outage := modelPick(d.random, doubtful, doubtful, doubtful, unanswered, devices.Cancel(errors.New("the partner answered 503")))
		d.change("outage: "+outage.Reason, func() { d.x.outage = outage })
	case roll < 75:
		d.change("recovery", func() { d.x.outage = devices.Result{} })
	case roll < 79:
		d.change("restart", func() {})
		d.restart()
	default:
		time.Sleep(time.Duration(d.random.IntN(400)) * time.Millisecond)
	}
}

func (d *partnerDriver) enqueue(key string, result devices.Result) {
	m := &partnerMessage{name: fmt.Sprint("m", len(d.x.messages)), key: key, result: result}
	d.change(fmt.Sprintf("enqueue %s[%s] %s", m.name, key, result.Reason), func() {
		d.x.messages = append(d.x.messages, m)
		d.x.named[m.name] = m
	})
	m.id = d.send(key, m.name)[0]
}

// drain keeps good messages coming until all earlier ones are settled, and judges how each has ended.
func (d *partnerDriver) drain() {
	d.change("drain", func() {
		d.x.outage = devices.Result{}
		for _, m := range d.x.messages {
			if m.unanswered {
				m.result = devices.Pass() // nothing may overtake it
			}
		}
	})
	for _, m := range slices.Clone(d.x.messages) {
		var state record.State
		lastSent := time.Now()
		enginetest.Eventually(d.t, func() error {
			stored := d.message(m.id)
			state = stored.State
			if !state.Waits() || strings.Contains(stored.WaitingReason, "held behind") {
				return nil
			}
			if time.Since(lastSent) > 200*time.Millisecond {
				lastSent = time.Now()
				d.enqueue("", devices.Pass())
			}
			return fmt.Errorf("%s is %s: %s", m.name, state, stored.WaitingReason)
		})
		d.change("", func() {
			wronglyErrored := state == record.Errored && !d.x.mayError(m)
			neverSent := state == record.Processed && m.taken == 0
			if wronglyErrored || neverSent {
				d.t.Fatalf("%s is %s, which its calls do not allow", m.name, state)
			}
		})
	}
	// The device before the partner gets each message once, even those that are sent as probes.
	seen := d.seen("one")
	equal(d.t, "the calls of the first device", len(seen), len(slices.Compact(slices.Sorted(slices.Values(seen)))))
}
