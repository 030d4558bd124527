package devicetest

import (
	"context"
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
		wantFaults(t, processorFaults(t.Context(), func() (any, error) { return p, nil }), want)
	}
}

func TestStuckCallIsCaught(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		stuck := processorFunc(func(context.Context, *devices.Message) devices.Result {
			<-release
			return devices.Pass()
		})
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
