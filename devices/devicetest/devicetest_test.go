package devicetest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sluice-engine/sluice/devices"
)

type processorFunc func(context.Context, *devices.Message) devices.Result

func (f processorFunc) Process(ctx context.Context, m *devices.Message) devices.Result {
	return f(ctx, m)
}

func wantFaults(t *testing.T, err error, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a fault with %q", err, want)
		}
	}
}

func TestBrokenProcessorsAreCaught(t *testing.T) {
	release := make(chan struct{})
	var leaked sync.WaitGroup
	defer leaked.Wait()
	defer close(release)
	for want, broken := range map[string]func(*devices.Message) devices.Result{
		"invalid outcome":                 func(*devices.Message) devices.Result { return devices.Result{} },
		"no reason":                       func(*devices.Message) devices.Result { return devices.Filter("") },
		"with an empty body, it panicked": func(m *devices.Message) devices.Result { return devices.Filter(string(m.Body()[0])) },
		"body in place": func(m *devices.Message) devices.Result {
			m.SetBody(append(m.Body(), '\n'))
			return devices.Pass()
		},
		"metadata in place": func(m *devices.Message) devices.Result {
			clear(m.Meta)
			return devices.Pass()
		},
		"unexpected goroutines": func(*devices.Message) devices.Result {
			leaked.Go(func() { <-release })
			return devices.Pass()
		},
	} {
		p := processorFunc(func(_ context.Context, m *devices.Message) devices.Result { return broken(m) })
		wantFaults(t, lifecycleFaults(t.Context(), func() (any, error) { return p, nil }, processorFaults), want)
	}
}

type keyKeeperFunc func([]*devices.Message) []devices.Result

func (keyKeeperFunc) KeepsKeyOrder() {}

func (keyKeeperFunc) Process(context.Context, *devices.Message) devices.Result { return devices.Pass() }

func (f keyKeeperFunc) ProcessBatch(_ context.Context, batch []*devices.Message) []devices.Result {
	return f(batch)
}

func TestBrokenBatchProcessorsAreCaught(t *testing.T) {
	passes := func(batch []*devices.Message) []devices.Result {
		return slices.Repeat([]devices.Result{devices.Pass()}, len(batch))
	}
	for want, broken := range map[string]keyKeeperFunc{
		"1 results for":   func(batch []*devices.Message) []devices.Result { return passes(batch[:1]) },
		"invalid outcome": func(batch []*devices.Message) []devices.Result { return append(passes(batch[1:]), devices.Result{}) },
		"earlier one of its key": func(batch []*devices.Message) []devices.Result {
			return append([]devices.Result{devices.Cancel(nil)}, passes(batch[1:])...)
		},
		"reordered": func(batch []*devices.Message) []devices.Result {
			slices.Reverse(batch)
			return passes(batch)
		},
		"metadata in place": func(batch []*devices.Message) []devices.Result {
			for _, m := range batch[1:] {
				clear(m.Meta)
			}
			return passes(batch)
		},
	} {
		wantFaults(t, processorFaults(t.Context(), broken), want)
	}
}

// expanderFunc returns the messages to emit. They are emitted one at a time,
// and the verdicts are ignored.
type expanderFunc func(*devices.Message) []*devices.Message

func (f expanderFunc) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	for _, child := range f(m) {
		emit(ctx, child)
	}
	return devices.Pass()
}

func TestBrokenExpandersAreCaught(t *testing.T) {
	for want, broken := range map[string]expanderFunc{
		"not new":                func(m *devices.Message) []*devices.Message { return []*devices.Message{m} },
		"passed after a refusal": func(*devices.Message) []*devices.Message { return []*devices.Message{{}} },
		"continued to emit":      func(*devices.Message) []*devices.Message { return []*devices.Message{{}, {}} },
	} {
		wantFaults(t, expanderFaults(t.Context(), broken), want)
	}
}

func TestStuckCallIsCaught(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		stuck := func(context.Context, *devices.Message) error {
			<-release
			return nil
		}
		wantFaults(t, call(t.Context(), stuck, "a test", 1, ""), "did not return")
	})
}

func TestPoorDescriptionsAreCaught(t *testing.T) {
	type Shared struct {
		Retry int `yaml:"retry" doc:"Clashes with the engine's key."`
	}
	type route struct {
		To string `yaml:"to"`
	}
	type config struct {
		Shared
		Bare   string  `doc:"Has no key."`
		Routes []route `yaml:"routes" doc:"Holds a field with no doc."`
	}
	kind := devices.ProcessorKind("Bad_Name", "", config{}, func(config, devices.Env) (devices.Processor, error) { return nil, nil })
	wantFaults(t, kindFaults(kind), "lower-case", "summary", `"retry", which is taken`, "Bare has no yaml tag", "To needs a sentence")
}
