package devicetest

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/sluice-engine/sluice/devices"
)

// CheckProcessor checks a kind of processor against the device contract. With
// the given settings it must pass [CheckKind], give a valid result for any
// body, leave the body's bytes and the metadata's map as they are, bear
// concurrent calls, return when its context has ended, and leave no goroutine
// once closed.
//
// A [devices.BatchProcessor] must do the same with batches, and give a result
// for each message. A [devices.KeyKeeper] must pass no message after one of
// its key that was cancelled or failed.
//
// Run it under the race detector. It counts goroutines, so not from a parallel test.
func CheckProcessor(t testing.TB, kind devices.Kind, settings string) {
	t.Helper()
	check(t, kind, settings, processorFaults)
}

// A trial returns how an open device breaks the contract of its role.
type trial func(ctx context.Context, device any) error

func check(t testing.TB, kind devices.Kind, settings string, try trial) {
	t.Helper()
	CheckKind(t, kind)
	config := Config(t, kind, settings)
	if d, ok := config.(devices.Describer); ok && d.Describe() == "" {
		t.Errorf("%s describes itself with nothing", kind.Type)
	}
	if err := lifeFaults(t.Context(), func() (any, error) { return kind.Open(config, Env(t)) }, try); err != nil {
		t.Errorf("%s:\n%v", kind.Type, err)
	}
}

// lifeFaults opens, tries and closes a device.
func lifeFaults(ctx context.Context, open func() (any, error), try trial) error {
	before := goleak.IgnoreCurrent()
	device, err := open()
	if err != nil {
		return err
	}
	return errors.Join(try(ctx, device), closeDevice(device), goleak.Find(before))
}

func processorFaults(ctx context.Context, device any) error {
	p, ok := device.(devices.Processor)
	if !ok {
		return errors.New("it is not a processor")
	}
	faults := exercise(ctx, func(ctx context.Context, m *devices.Message) error { return resultFault(p.Process(ctx, m)) })
	if b, ok := p.(devices.BatchProcessor); ok {
		faults = errors.Join(faults, batchFaults(ctx, b))
	}
	return faults
}
