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
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// patience is how long a call may take before it counts as stuck. It is far
// beyond any honest answer, so that a slow machine fails nothing.
const patience = 30 * time.Second

// An action calls a device with one message, and returns what was wrong with the answer.
type action func(ctx context.Context, m *devices.Message) error

// exercise acts on odd bodies, from several goroutines, and with an ended context.
func exercise(ctx context.Context, act action) error {
	var faults []error
	for i, odd := range oddBodies() {
		faults = append(faults, call(ctx, act, odd.name, i, odd.body))
	}

	const callers, calls = 8, 4
	concurrent := make([]error, callers*calls)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := caller * calls; i < (caller+1)*calls; i++ {
				concurrent[i] = call(ctx, act, "concurrent calls", 100+i, fmt.Sprintf(`{"id":%d}`, i))
			}
		})
	}
	group.Wait()

	ended, cancel := context.WithCancel(ctx)
	cancel()
	return errors.Join(errors.Join(faults...), errors.Join(concurrent...), call(ended, act, "an ended context", 200, `{"id":1}`))
}

type oddBody struct{ name, body string }

func oddBodies() []oddBody {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	return []oddBody{
		{"an object", `{"id":7,"text":"<é> & \u0000","big":123456789012345678901234567890}`},
		{"an array", `[{"id":1},"two",null]`},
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

// call acts on one message, and returns how that broke the contract.
func call(ctx context.Context, act action, name string, id int, body string) error {
	s := newSpecimen(id, body)
	return guard(name, func() error { return errors.Join(act(ctx, s.message), s.damage()) })
}

// guard returns do's fault, or that it panicked or got stuck.
func guard(name string, do func() error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("it panicked: %v", cause)
			}
		}()
		done <- do()
	}()
	select {
	case fault := <-done:
		if fault != nil {
			return fmt.Errorf("with %s, %w", name, fault)
		}
		return nil
	case <-time.After(patience):
		return fmt.Errorf("with %s, it did not return", name)
	}
}

// A specimen is a message, and what the engine would keep of it.
type specimen struct {
	message        *devices.Message
	body           string
	buffer         []byte
	meta, original devices.Metadata
}

func newSpecimen(id int, body string) specimen {
	// The spare byte shows an append that writes into the engine's buffer.
	buffer := []byte(body + "!")
	m := devices.NewMessage(buffer[:len(body)])
	m.ID, m.TraceID, m.IdempotencyKey = strconv.Itoa(id), fmt.Sprintf("%032x", id+1), "key-"+strconv.Itoa(id)
	m.Attempt, m.Meta = 1, devices.Metadata{"origin": devices.Text("test")}
	return specimen{m, body, buffer, m.Meta, maps.Clone(m.Meta)}
}

func (s specimen) damage() (fault error) {
	if !bytes.Equal(s.buffer, []byte(s.body+"!")) {
		fault = errors.New("it changed the body in place: use SetBody")
	}
	if !maps.Equal(s.meta, s.original) {
		fault = errors.Join(fault, errors.New("it changed the metadata in place: use SetMeta"))
	}
	return fault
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
