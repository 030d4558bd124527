// Package devices is the contract between the engine and the devices that a
// channel chains together.
//
// A device holds only what is particular to its system. The engine owns
// time-outs, panics, backoff, history and storage. A device that has something
// to release also implements [io.Closer].
package devices

import (
	"context"
	"log/slog"
)

// A Source brings messages into a channel.
type Source interface {
	// Run takes in messages until ctx ends, and acknowledges each to its
	// origin only after emit has accepted it. It finishes what it holds under
	// [Grace], and then returns nil. If it returns early or panics, the engine
	// marks the device unhealthy and runs it again after a backoff.
	Run(ctx context.Context, emit Emit) error
}

// Emit hands messages to the channel, in order, and returns a verdict for
// each. It blocks until they are durable: while the database is away or the
// queue is full it waits, for as long as ctx lasts. It is safe for concurrent
// use, and concurrent calls share commits. The messages belong to the engine
// afterwards, so a refused one is built anew for the next try.
type Emit func(ctx context.Context, messages ...*Message) []Verdict

// A Verdict says what became of one emitted message.
type Verdict struct {
	// ID is the stored message's. For a duplicate it is the first copy's.
	ID string
	// Duplicate is set when the source id was known, so nothing new was stored.
	Duplicate bool
	// Err is nil when the source may acknowledge the message. Otherwise the
	// message stays with its origin, and so do the later ones of its key. If
	// [IsPermanent] holds, offering the same message again cannot help.
	Err error
}

// A Processor acts on one message. A destination is a processor that passes
// its message on.
type Processor interface {
	// Process may change the message's body and metadata; the changes count
	// only if it passes or delays. It returns when ctx ends, and is called from
	// several goroutines at once, never with the same message.
	Process(ctx context.Context, m *Message) Result
}

// A Prober is a processor that can tell, with no message and no outside
// effect, whether it is set up to work. The engine asks at start, and again
// while the answer is an error, so that the fault shows before traffic does.
type Prober interface {
	Probe(ctx context.Context) error
}

// Env is what the engine gives a device when it opens it.
type Env struct {
	// Channel and Device are the names in the channel file.
	Channel, Device string
	// Log is the server's log, with secrets redacted. Bodies do not belong in
	// it; for a message's history use [Message.Log].
	Log *slog.Logger
	// Health marks the device unhealthy with a cause, or healthy with nil. It
	// is cheap and logs changes only, so a source calls it after every poll.
	// A processor need not: its cancels and passes say the same.
	Health func(err error)
}

type graceKey struct{}

// WithGrace returns a copy of ctx for which [Grace] returns grace.
func WithGrace(ctx, grace context.Context) context.Context {
	return context.WithValue(ctx, graceKey{}, grace)
}

// Grace returns the context in which a source finishes what it has begun. It
// outlives ctx, and ends at the stop's deadline or when the stop is hurried.
func Grace(ctx context.Context) context.Context {
	if grace, ok := ctx.Value(graceKey{}).(context.Context); ok {
		return grace
	}
	return ctx
}
