package engine_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

type counts = record.Counts

// A call is what a device saw of one message.
type call struct {
	device, body, key, idempotencyKey string
	attempt                           int
}

// A rig is a node with the channel c, whose queue is q. Its devices of the
// types one and two do what the test says, and their calls are recorded.
type rig struct {
	*enginetest.Node
	t   *testing.T
	q   *operate.Queue
	tap *enginetest.Tap

	mu      sync.Mutex
	scripts map[string]enginetest.Script
	calls   []call
}

const (
	tapAndQueue = "name: c\ndevices:\n- {name: in, type: tap}\n- {name: q, type: queue%s}\n"
	one         = "- {name: one, type: one}\n"
	two         = "- {name: two, type: two}\n"
)

// channel returns a channel of a tap, a queue with the given settings, and the devices.
func channel(settings string, rest ...string) string {
	if settings != "" {
		settings = ", " + settings
	}
	text := fmt.Sprintf(tapAndQueue, settings)
	for _, line := range rest {
		text += line
	}
	return text
}

func newRig(t *testing.T, channels ...string) *rig {
	return newRigWith(t, enginetest.Setup{Channels: channels})
}

func newRigWith(t *testing.T, s enginetest.Setup) *rig {
	t.Helper()
	r := &rig{t: t, tap: enginetest.NewTap(), scripts: map[string]enginetest.Script{}}
	s.Kinds = append(s.Kinds, r.tap.Kind(), r.kind("one"), r.kind("two"))
	r.start(s)
	return r
}

func (r *rig) start(s enginetest.Setup) {
	r.t.Helper()
	r.Node = enginetest.Start(r.t, s)
	r.q = r.MustQueue(r.t, "c", "q")
}

// restart stops the node and starts it again, with other channels if any are given.
func (r *rig) restart(channels ...string) {
	r.t.Helper()
	r.Stop()
	s := r.Setup
	if channels != nil {
		s.Channels = channels
	}
	r.start(s)
}

func (r *rig) kind(name string) devices.Kind {
	return enginetest.Script(func(ctx context.Context, m *devices.Message) devices.Result {
		r.mu.Lock()
		r.calls = append(r.calls, call{device: name, body: string(m.Body()), key: m.Key, idempotencyKey: m.IdempotencyKey, attempt: m.Attempt})
		script := r.scripts[name]
		r.mu.Unlock()
		if script == nil {
			return devices.Pass()
		}
		return script(ctx, m)
	}).Kind(name)
}

// script sets what a device does from now on. With nil it passes.
func (r *rig) script(device string, script enginetest.Script) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scripts[device] = script
}

// answer has a device give the result for the named bodies, or for all if none is named.
func (r *rig) answer(device string, result devices.Result, bodies ...string) {
	r.script(device, func(_ context.Context, m *devices.Message) devices.Result {
		if bodies == nil || slices.Contains(bodies, string(m.Body())) {
			return result
		}
		return devices.Pass()
	})
}

func (r *rig) callsOf(device string) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c call) bool { return c.device != device })
}

func (r *rig) seen(device string) []string {
	var bodies []string
	for _, c := range r.callsOf(device) {
		bodies = append(bodies, c.body)
	}
	return bodies
}

func (r *rig) wantSeen(device string, want ...string) {
	r.t.Helper()
	if got := r.seen(device); !slices.Equal(got, want) {
		r.t.Fatalf("%s saw %q, want %q", device, got, want)
	}
}

func (r *rig) awaitCalls(device string, n int) {
	r.t.Helper()
	enginetest.Eventually(r.t, func() error {
		if got := len(r.callsOf(device)); got < n {
			return fmt.Errorf("%s had %d calls, want %d", device, got, n)
		}
		return nil
	})
}

// send emits bodies with one key through the tap, and returns their ids.
func (r *rig) send(key string, bodies ...string) []string {
	r.t.Helper()
	var messages []*devices.Message
	for _, body := range bodies {
		messages = append(messages, enginetest.Message("", key, body))
	}
	return r.emit(messages...)
}

func (r *rig) emit(messages ...*devices.Message) (ids []string) {
	r.t.Helper()
	for _, v := range r.tap.Emit(r.t.Context(), messages...) {
		r.must(v.Err)
		ids = append(ids, v.ID)
	}
	return ids
}

func (r *rig) await(want counts) {
	r.t.Helper()
	enginetest.AwaitCounts(r.t, r.q, want)
}

func (r *rig) message(id string) *inspect.Message {
	r.t.Helper()
	m, err := r.Message(r.t.Context(), id)
	r.must(err)
	return m
}

func (r *rig) body(id string, final bool) string {
	r.t.Helper()
	body, err := r.Body(r.t.Context(), id, final, 0)
	r.must(err)
	return string(body)
}

func (r *rig) status() *inspect.QueueStatus {
	r.t.Helper()
	status, err := r.q.Status(r.t.Context())
	r.must(err)
	return status
}

// act starts a bulk action and waits for its job to end.
func (r *rig) act(o operate.BulkAction) record.Job {
	r.t.Helper()
	job, err := r.q.Act(r.t.Context(), o)
	r.must(err)
	enginetest.Eventually(r.t, func() (err error) {
		job, err = r.Job(r.t.Context(), fmt.Sprint(job.ID))
		if err == nil && job.FinishedAt.IsZero() {
			err = fmt.Errorf("the job has not ended: %+v", job)
		}
		return err
	})
	return job
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// historyOf is a message's history as "device:outcome" words.
func historyOf(m *inspect.Message) []string {
	var words []string
	for _, step := range m.History {
		words = append(words, step.Device+":"+step.Outcome)
	}
	return words
}

func numbers(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint(i)
	}
	return all
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func equalAll[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func idsOf(messages []record.Summary) (ids []string) {
	for _, m := range messages {
		ids = append(ids, fmt.Sprint(m.ID))
	}
	return ids
}
