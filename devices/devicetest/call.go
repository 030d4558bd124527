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

// callTimeout is how long a call may take before it counts as stuck. It is very
// long, so that a slow machine does not fail a test.
const callTimeout = 30 * time.Second

// An action calls a device with one message, and returns any violation of the
// contract.
type action func(ctx context.Context, m *devices.Message) error

// exercise runs the action with unusual bodies, from several goroutines, and
// with a context that has ended.
func exercise(ctx context.Context, act action) error {
	var faults []error
	for i, unusual := range unusualBodies() {
		faults = append(faults, call(ctx, act, unusual.name, i, unusual.body))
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
	faults = append(faults, concurrent...)

	ended, cancel := context.WithCancel(ctx)
	cancel()
	faults = append(faults, call(ended, act, "an ended context", 200, `{"id":1}`))
	return errors.Join(faults...)
}

type unusualBody struct{ name, body string }

func unusualBodies() []unusualBody {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	return []unusualBody{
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

// call runs the action on one message, and returns any violation of the
// contract.
func call(ctx context.Context, act action, name string, id int, body string) error {
	s := newTestMessage(id, body)
	return guard(name, func() error {
		fault := act(ctx, s.message)
		return errors.Join(fault, s.changesInPlace())
	})
}

// guard runs do and returns its error. It also returns an error if do panics or
// does not return in time.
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
	case <-time.After(callTimeout):
		return fmt.Errorf("with %s, it did not return", name)
	}
}

// A testMessage is a message, with copies that show whether a device changed
// its body or metadata in place.
type testMessage struct {
	message        *devices.Message
	body           string
	buffer         []byte
	meta, original devices.Metadata
}

func newTestMessage(id int, body string) testMessage {
	// The extra byte reveals an append that writes into the engine's buffer.
	buffer := []byte(body + "!")
	m := devices.NewMessage(buffer[:len(body)])
	m.ID = strconv.Itoa(id)
	m.TraceID = fmt.Sprintf("%032x", id+1)
	m.IdempotencyKey = "key-" + strconv.Itoa(id)
	m.Attempt = 1
	m.Meta = devices.Metadata{"origin": devices.Text("test")}
	return testMessage{m, body, buffer, m.Meta, maps.Clone(m.Meta)}
}

// changesInPlace returns an error if the device wrote to the original body or metadata.
func (s testMessage) changesInPlace() (fault error) {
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
