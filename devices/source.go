package devices

import (
	"context"
	"errors"
)

// A Source brings messages into a channel.
type Source interface {
	// Run takes in messages until ctx ends, and acknowledges each to its
	// origin only after emit has accepted it. It finishes what it holds under
	// [Grace], and then returns nil. If it returns early or panics, the engine
	// marks the device unhealthy and runs it again after a backoff.
	Run(ctx context.Context, emit Emit) error
}

// A Singleton is a source that can ask to run on one node only: the owner of
// its channel's first queue. Two may overlap briefly when the owner changes.
type Singleton interface {
	Source
	// IsSingleton is asked once, when the channel starts.
	IsSingleton() bool
}

// A Responder is a source whose callers wait for an answer, as in HTTP. It runs
// on every node, whatever its queue's mode. Its emit refuses at a full quota,
// and at a synchronous queue's cancel or pause, where another source's waits.
type Responder interface {
	Source
	// Responds only marks the type, and is never called.
	Responds()
}

// Emit hands messages to the channel, in order, and returns a verdict for
// each. It blocks until they are durable: while the database is away or the
// queue is full it waits, for as long as ctx lasts. It is safe for concurrent
// use, and concurrent calls share commits. The messages belong to the engine
// afterwards, so a refused one is built anew for the next try.
type Emit func(ctx context.Context, messages ...*Message) []Verdict

// A Verdict says what became of one emitted message.
type Verdict struct {
	// ID is the stored message's. For a duplicate it is the first copy's, and
	// for one that was split the first part's. One that only set off a [Fetcher] has none.
	ID string
	// Duplicate is set when the source id was known, so nothing new was stored.
	Duplicate bool
	// Err is nil when the source may acknowledge the message. Otherwise the
	// message stays with its origin, and so do the later ones of its key. If
	// [IsPermanent] holds, the fault is this message's own, the engine has logged
	// it, and the source need not slow down.
	Err error
	// Reply is set when a synchronous queue has just run the message through its stage.
	Reply *Reply
}

// A Reply is how a message left a synchronous stage.
type Reply struct {
	// Body is not to be changed, since the message may be going on in the next queue.
	// Of a call with several messages, a body over 64 KB is left out.
	Body []byte
	// Filtered says that the message was filtered, and Reason why.
	Filtered bool
	Reason   string
}

// Refusals that a source may want to tell apart in [Verdict.Err], by [errors.Is].
var (
	ErrTooLarge = errors.New("the body is too large")
	ErrFull     = errors.New("there is no room")
	// ErrFailed is a device's failure in synchronous mode.
	ErrFailed = errors.New("the message failed")
)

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
