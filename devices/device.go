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
	"time"
)

// A Processor acts on one message. A destination is a processor that passes
// its message on.
type Processor interface {
	// Process may change the message's body and metadata; the changes count
	// only if it passes or delays. It returns when ctx ends, and is called from
	// several goroutines at once, never with the same message.
	Process(ctx context.Context, m *Message) Result
}

// A BatchProcessor is a processor that can do better with many messages at
// once. A queue in batch mode calls it in place of Process.
type BatchProcessor interface {
	Processor
	// ProcessBatch returns a result for each message, in their order. A call
	// has at most one message of each key, unless the device is a [KeyKeeper].
	// The device's time-out covers the whole call.
	ProcessBatch(ctx context.Context, messages []*Message) []Result
}

// A KeyKeeper is a batch processor that can stop midway, and so may be given
// several messages of a key in one call. It acts on them in order. Once one is
// cancelled or fails, it leaves that key's later ones undone, and the engine
// disregards their results.
type KeyKeeper interface {
	BatchProcessor
	// KeepsKeyOrder only marks the type, and is never called.
	KeepsKeyOrder()
}

// An Expander makes many messages from one, and stands directly before a queue.
type Expander interface {
	// Expand emits the new messages in order. They are stored in the commit
	// that settles m, and only if the result is a pass, so a verdict says no
	// more than whether there is room for them. Each gets m's trace id, its
	// key unless it has its own, and its source id plus its position.
	Expand(ctx context.Context, m *Message, emit Emit) Result
}

// A Fetcher is an expander that brings messages in from outside, when a message
// sets it off. Its emit is a source's: each call is a commit of its own, which
// stands whatever the result, and drops redeliveries by their source ids. What
// it emits are arrivals, with trace ids and keys of their own.
type Fetcher interface {
	Expander
	// Fetches only marks the type, and is never called.
	Fetches()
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
	// ChannelID outlasts a rename. It is the name that the channel first had, unless that was taken.
	ChannelID string
	// MaxBody is the largest body that the server takes in or lets a device make.
	MaxBody Size
	// Remember is how long intake knows a source id, and so drops a redelivery.
	Remember time.Duration
	// Log is the server's log, with secrets redacted. Bodies do not belong in
	// it; for a message's history use [Message.Log]. Warnings and errors are
	// kept in the event log, and an attribute named "reason" goes only there.
	Log *slog.Logger
	// Redact masks the channel's secrets. The engine does that to all that a device says, but
	// cannot find a secret that was cut in two, so call it before shortening a partner's text.
	Redact func(text string) string
	// Health marks the device unhealthy with a cause, or healthy with nil. It
	// is cheap and logs changes only, so a source calls it after every poll.
	// A processor need not: its cancels and passes say the same.
	Health func(err error)
	// Receipts keeps what acknowledges a message, for a later device to use.
	Receipts Receipts
	// Journal keeps what a destination must know if its delivery is repeated. It is nil in a rehearsal.
	Journal Journal
	// Synchronous says that a message which fails is not stored. It is about the
	// queue that a source or an expander emits into, and the one before any other device.
	Synchronous bool
	// Restricted says that what the device says of a message may hold a secret in a form that
	// masking misses. Such text, like any about a restricted message, does not belong in Log.
	Restricted bool
	// State is where a source keeps how far it has come. It is nil in a rehearsal.
	State State
	// Paused reports whether an operator has paused the channel, which stops its source. It is nil in a rehearsal.
	Paused func() bool
	// Memory is where a source takes room for the bodies that it is about to read.
	Memory Memory
}
