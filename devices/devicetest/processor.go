package devicetest

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/sluice-engine/sluice/devices"
)

// CheckProcessor checks a kind of processor against the device contract. With
// the given settings, the processor must:
//
//   - pass [CheckKind];
//   - return a valid result for any body;
//   - not change the body's bytes or the metadata's map in place;
//   - work with concurrent calls;
//   - return when its context has ended;
//   - leave no goroutine running after it is closed.
//
// A [devices.BatchProcessor] must do the same with batches, and return a result
// for each message. A [devices.KeyKeeper] must not pass a message after an
// earlier one of its key was cancelled or failed.
//
// Run it with the race detector. It counts goroutines, so do not call it from a
// parallel test.
func CheckProcessor(t testing.TB, kind devices.Kind, settings string) {
	t.Helper()
	check(t, kind, settings, processorFaults)
}

// A roleCheck returns the ways in which an open device violates the contract of
// its role.
type roleCheck func(ctx context.Context, device any) error

func check(t testing.TB, kind devices.Kind, settings string, checkRole roleCheck) {
	t.Helper()
	CheckKind(t, kind)
	config := Config(t, kind, settings)
	if d, ok := config.(devices.Describer); ok && d.Describe() == "" {
		t.Errorf("%s has an empty description; return a few words from Describe", kind.Type)
	}
	open := func() (any, error) { return kind.Open(config, Env(t)) }
	if err := lifecycleFaults(t.Context(), open, checkRole); err != nil {
		t.Errorf("%s:\n%v", kind.Type, err)
	}
}

// lifecycleFaults opens a device, checks it, closes it, and looks for leaked
// goroutines.
func lifecycleFaults(ctx context.Context, open func() (any, error), checkRole roleCheck) error {
	before := goleak.IgnoreCurrent()
	device, err := open()
	if err != nil {
		return err
	}
	checkErr := checkRole(ctx, device)
	closeErr := closeDevice(device)
	leakErr := goleak.Find(before)
	return errors.Join(checkErr, closeErr, leakErr)
}

func processorFaults(ctx context.Context, device any) error {
	p, ok := device.(devices.Processor)
	if !ok {
		return errors.New("it is not a processor")
	}
	faults := exercise(ctx, func(ctx context.Context, m *devices.Message) error {
		return resultFault(p.Process(ctx, m))
	})
	if b, ok := p.(devices.BatchProcessor); ok {
		faults = errors.Join(faults, batchFaults(ctx, b))
	}
	return faults
}
