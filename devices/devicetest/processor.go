package devicetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice-engine/sluice/devices"
)

// patience is how long a call may take before it counts as stuck. It is far
// beyond any honest answer, so that a slow machine fails nothing.
const patience = 30 * time.Second

// CheckProcessor checks a kind of processor against the device contract. With
// the given settings it must pass [CheckKind], give a valid result for any
// body, leave the body's bytes and the metadata's map as they are, bear
// concurrent calls, return when its context has ended, and leave no goroutine
// once closed.
//
// Run it under the race detector. It counts goroutines, so not from a parallel test.
func CheckProcessor(t testing.TB, kind devices.Kind, settings string) {
	t.Helper()
	CheckKind(t, kind)
	config := Config(t, kind, settings)
	if d, ok := config.(devices.Describer); ok && d.Describe() == "" {
		t.Errorf("%s describes itself with nothing", kind.Type)
	}
	if err := processorFaults(t.Context(), func() (any, error) { return kind.Open(config, Env(t)) }); err != nil {
		t.Errorf("%s:\n%v", kind.Type, err)
	}
}

func processorFaults(ctx context.Context, open func() (any, error)) error {
	before := goleak.IgnoreCurrent()
	device, err := open()
	if err != nil {
		return err
	}
	p, ok := device.(devices.Processor)
	if !ok {
		return errors.Join(errors.New("it is not a processor"), closeDevice(device))
	}
	var faults []error
	for i, odd := range oddBodies() {
		faults = append(faults, call(ctx, p, odd.name, i, odd.body))
	}

	const callers, calls = 8, 4
	concurrent := make([]error, callers*calls)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := caller * calls; i < (caller+1)*calls; i++ {
				concurrent[i] = call(ctx, p, "concurrent calls", 100+i, fmt.Sprintf(`{"id":%d}`, i))
			}
		})
	}
	group.Wait()

	ended, cancel := context.WithCancel(ctx)
	cancel()
	return errors.Join(errors.Join(faults...), errors.Join(concurrent...),
		call(ended, p, "an ended context", 200, `{"id":1}`), closeDevice(p), goleak.Find(before))
}

type oddBody struct{ name, body string }

func oddBodies() []oddBody {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	return []oddBody{
		{"an object", `{"id":7,"text":"<é> & \u0000","big":123456789012345678901234567890}`},
		{"an empty body", ""},
		{"null", "null"},
		{"plain text", "one\r\ntwo"},
		{"broken JSON", `{"id":`},
		{"binary", string(everyByte)},
		{"invalid UTF-8", "{\"id\":\"\xff\xc3\"}"},
		{"deep nesting", strings.Repeat("[", 20000) + strings.Repeat("]", 20000)},
		{"a huge body", `{"id":1,"text":"` + strings.Repeat("x", 4<<20) + `"}`},
	}
}

// call has p process one message, and returns how that broke the contract.
func call(ctx context.Context, p devices.Processor, name string, id int, body string) error {
	// The spare byte shows an append that writes into the engine's buffer.
	buffer := []byte(body + "!")
	meta := devices.Metadata{"origin": devices.Text("test")}
	original := maps.Clone(meta)
	m := devices.NewMessage(buffer[:len(body)])
	m.ID, m.TraceID, m.IdempotencyKey = strconv.Itoa(id), fmt.Sprintf("%032x", id+1), "key-"+strconv.Itoa(id)
	m.Attempt, m.Meta = 1, meta

	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("it panicked: %v", cause)
			}
		}()
		done <- resultFault(p.Process(ctx, m))
	}()
	var fault error
	select {
	case fault = <-done:
	case <-time.After(patience):
		return fmt.Errorf("with %s, it did not return", name)
	}
	if !bytes.Equal(buffer, []byte(body+"!")) {
		fault = errors.Join(fault, errors.New("it changed the body in place: use SetBody"))
	}
	if !maps.Equal(meta, original) {
		fault = errors.Join(fault, errors.New("it changed the metadata in place: use SetMeta"))
	}
	if fault != nil {
		return fmt.Errorf("with %s, %w", name, fault)
	}
	return nil
}

func resultFault(r devices.Result) error {
	switch r.Outcome {
	case devices.Passed:
	case devices.Filtered, devices.Cancelled, devices.Failed:
		if r.Reason == "" {
			return fmt.Errorf("it gave no reason for its %s", r.Outcome)
		}
	case devices.Delayed:
		if r.Until.IsZero() {
			return errors.New("it gave no time for its delay")
		}
	default:
		return fmt.Errorf("it gave the invalid outcome %q", r.Outcome)
	}
	return nil
}
