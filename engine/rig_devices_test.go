package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// block makes a device wait, until the returned function is called or the call is interrupted.
func (r *rig) block(device string) (release func()) {
	gate := make(chan struct{})
	r.script(device, func(ctx context.Context, _ *devices.Message) devices.Result {
		select {
		case <-gate:
			return devices.Pass()
		case <-ctx.Done():
			return devices.Fail(ctx.Err())
		}
	})
	return sync.OnceFunc(func() { close(gate) })
}

// blockOrCancel keeps a device's calls from returning until release is called, or they are interrupted.
func (r *rig) blockOrCancel(device string) (release func()) {
	released := make(chan struct{})
	r.script(device, func(ctx context.Context, _ *devices.Message) devices.Result {
		select {
		case <-released:
			return devices.Pass()
		case <-ctx.Done():
			return devices.Cancel(context.Cause(ctx))
		}
	})
	return sync.OnceFunc(func() { close(released) })
}

// resultAfter returns a script's result once release is closed.
func resultAfter(ctx context.Context, release <-chan struct{}, result devices.Result) devices.Result {
	select {
	case <-release:
	case <-ctx.Done():
	}
	return result
}

func uppercaseBody(_ context.Context, m *devices.Message) devices.Result {
	m.SetBody([]byte(strings.ToUpper(string(m.Body()))))
	return devices.Pass()
}

func prefixBody(_ context.Context, m *devices.Message) devices.Result {
	m.SetBody(append([]byte("+"), m.Body()...))
	return devices.Pass()
}

// endAsNamed gives each message the outcome that its body names.
func endAsNamed(_ context.Context, m *devices.Message) devices.Result {
	switch string(m.Body()) {
	case "filter":
		return devices.Filter("not wanted")
	case "fail":
		return devices.Fail(errors.New("rejected"))
	case "delay":
		return devices.Delay(time.Now().Add(time.Hour))
	}
	return devices.Pass()
}

func sourceKind(name string, source devices.Source) devices.Kind {
	return devices.SourceKind(name, "Is a test's source.", struct{}{}, func(struct{}, devices.Env) (devices.Source, error) { return source, nil })
}
