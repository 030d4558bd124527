package devices

import (
	"context"
	"errors"
	"time"
)

// A Source brings messages into a channel.
type Source interface {
	// Run emits messages until ctx ends. It must acknowledge a message to its
	// origin only after emit has accepted it. When ctx ends, it uses [Grace] to
	// finish the messages that it has started, and then returns nil. If it
	// returns early or panics, the engine marks the device as unhealthy and runs
	// it again after a backoff.
	Run(ctx context.Context, emit Emit) error
}

// A Singleton is a source that can ask to run on one node only: the owner of
// its channel's first queue. When the owner changes, it may briefly run on two
// nodes.
type Singleton interface {
	Source
	// IsSingleton is called once, when the channel starts.
	IsSingleton() bool
}

// A Responder is a source whose callers wait for an answer, as in HTTP. It runs
// on every node, whatever its queue's mode is. Its emit refuses a message in
// cases where another source's emit would wait: when the quota is full, and
// when a synchronous queue cancels the message or is paused.
type Responder interface {
	Source
	// Responds only marks the type, and is never called.
	Responds()
}

// A Connected source can say who is connected to it, for the console.
type Connected interface {
	// Connections returns those of this node, the oldest first. It is called concurrently with Run.
	Connections() []Connection
}

// A Connection is a sender's lasting connection to a source.
type Connection struct {
	// Peer is the sender's address, and Certificate is the subject of its certificate, or "".
	Peer, Certificate string
	Since             time.Time
	// Messages counts those that it has sent. LastMessageAt is zero before the first.
	Messages      int64
	LastMessageAt time.Time
}

// Emit passes messages to the channel, in order, and returns a verdict for
// each. It blocks until they are stored durably. If the database is down or the
// queue is full, it waits until ctx ends. It is safe for concurrent use, and
// concurrent calls share commits.
//
// After the call the messages belong to the engine. To retry a refused message,
// build a new one.
type Emit func(ctx context.Context, messages ...*Message) []Verdict

// A Verdict is the engine's answer for one emitted message.
type Verdict struct {
	// ID is the id of the stored message. For a duplicate it is the id of the
	// first copy, and for a message that was split, that of the first part. It is
	// empty for a message that only triggered a [Fetcher].
	ID string
	// Duplicate is set if the source id was already known, so nothing new was
	// stored.
	Duplicate bool
	// Err is nil if the source may acknowledge the message. Otherwise the message
	// must stay at its origin, and so must the later messages of its key. If
	// [IsPermanent] is true for Err, the cause is this one message. The engine
	// has then logged it, and the source need not slow down.
	Err error
	// Reply is set when a synchronous queue has just run the message through its stage.
	Reply *Reply
}

// A Reply is the state of a message at the end of a synchronous stage.
type Reply struct {
	// Body must not be changed, because the next queue may still use it. If the
	// emit had several messages, a body over 64 KB is left out.
	Body []byte
	// Charset is the value of [CharsetEntry] for Body.
	Charset string
	// Filtered is true if the message was filtered. Reason then says why.
	Filtered bool
	Reason   string
}

// Refusals that a source can recognize in [Verdict.Err] with [errors.Is].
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

// Grace returns the context in which a source finishes the work that it has
// started. It stays valid after ctx ends. It ends at the stop's deadline, or
// earlier if the operator forces the stop.
func Grace(ctx context.Context) context.Context {
	if grace, ok := ctx.Value(graceKey{}).(context.Context); ok {
		return grace
	}
	return ctx
}
