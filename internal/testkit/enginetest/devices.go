package enginetest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// A Script is a processor that a test writes.
type Script func(ctx context.Context, m *devices.Message) devices.Result

// Process calls the script.
func (s Script) Process(ctx context.Context, m *devices.Message) devices.Result { return s(ctx, m) }

// Kind returns a kind of device, without settings, that runs the script.
func (s Script) Kind(name string) devices.Kind {
	return devices.ProcessorKind(name, "Does what a test says.", struct{}{},
		func(struct{}, devices.Env) (devices.Processor, error) { return s, nil })
}

// A Tap is a source through which a test emits.
type Tap struct{ emit chan devices.Emit }

// NewTap returns a tap that serves one running node at a time.
func NewTap() *Tap { return &Tap{make(chan devices.Emit)} }

// Kind returns the tap as the kind of source "tap".
func (t *Tap) Kind() devices.Kind {
	return devices.SourceKind("tap", "Emits what a test says.", struct{}{},
		func(struct{}, devices.Env) (devices.Source, error) { return t, nil })
}

// Run makes emit available to the test until ctx ends.
func (t *Tap) Run(ctx context.Context, emit devices.Emit) error {
	for {
		select {
		case t.emit <- emit:
		case <-ctx.Done():
			return nil
		}
	}
}

// Emit waits for the source to run, and emits through it.
func (t *Tap) Emit(ctx context.Context, messages ...*devices.Message) []devices.Verdict {
	return (<-t.emit)(ctx, messages...)
}

// Message returns a message as a source would make it.
func Message(sourceID, key, body string) *devices.Message {
	m := devices.NewMessage([]byte(body))
	m.SourceID = sourceID
	m.Key = key
	return m
}

// SampleBody is about 1 KB of JSON for the order n, with items that differ each time.
func SampleBody(n int) string {
	var lines []string
	for range 16 {
		lines = append(lines, fmt.Sprintf(`{"sku":"%016x","quantity":%d,"price_cents":%d}`, rand.Uint64(), rand.N(100), rand.N(100000)))
	}
	return fmt.Sprintf(`{"order_id":%d,"items":[%s]}`, n, strings.Join(lines, ","))
}
