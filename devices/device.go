// Package devices is the contract between the engine and the devices that a
// channel connects.
//
// A device contains only the logic that is specific to its system. The engine
// handles time-outs, panics, backoff, history and storage.
//
// There are three sorts of device:
//
//   - A [Source] brings messages into a channel.
//   - A [Processor] acts on one message, and returns a [Result].
//   - An [Expander] makes many messages from one.
//
// A [Kind] describes a type of device and its settings. A device that has
// resources to release also implements [io.Closer].
//
// These comments use a few terms. The partner is the outside system that a
// device talks to. Intake is the part of the engine that stores what a source
// emits. A stage is the devices between one queue and the next. A rehearsal is
// a run with no outside effect, as in `sluice test`.
package devices

import (
	"context"
	"iter"
	"log/slog"
	"time"
)

// A Processor acts on one message. A destination is also a processor: it sends
// the message to its partner, and then passes it to the next device.
type Processor interface {
	// Process may change the message's body and metadata. The changes are kept
	// only if the outcome is pass or delay. Process must return when ctx ends. It
	// is called from several goroutines at once, but never with the same message.
	Process(ctx context.Context, m *Message) Result
}

// A BatchProcessor is a processor that is more efficient with many messages at
// once. A queue in batch mode calls ProcessBatch instead of Process.
type BatchProcessor interface {
	Processor
	// ProcessBatch returns one result for each message, in the same order. A
	// batch has at most one message of each key, unless the device is a
	// [KeyKeeper]. The device's time-out covers the whole call.
	ProcessBatch(ctx context.Context, messages []*Message) []Result
}

// A KeyKeeper is a batch processor that keeps the order of each key itself, so
// a batch may have several messages of one key. It must process them in order.
// Once one is cancelled or fails, it must not process the later messages of
// that key. The engine ignores their results.
type KeyKeeper interface {
	BatchProcessor
	// KeepsKeyOrder only marks the type, and is never called.
	KeepsKeyOrder()
}

// An Expander makes many messages from one. It must come directly before a
// queue.
type Expander interface {
	// Expand emits the new messages in order. They are stored only if the result
	// is a pass, in the same commit that records m's outcome. So a verdict from
	// emit says only whether there is room for a message.
	//
	// Each new message gets m's trace id, and m's key unless it has its own. Its
	// source id is m's source id plus its position.
	Expand(ctx context.Context, m *Message, emit Emit) Result
}

// A Streamer is an expander that can also divide a file of any size. Its kind must set [Kind.Streams].
type Streamer interface {
	Expander
	// Stream reads all of m.File, and returns a result as Expand would. With a pass it also returns the parts, which
	// read the file again. Its memory must not grow with the file. The same file must always give the same parts.
	Stream(ctx context.Context, m *Message) (Parts, Result)
}

// Parts are the messages that a [Streamer] makes of a file.
type Parts struct {
	Count int
	// From yields the parts from an index on, up to the first error.
	From func(ctx context.Context, index int) iter.Seq2[*Message, error]
}

// A Completer is the config struct of an expander that asks for a summary when all parts of a message have ended.
type Completer interface {
	// SummaryQueue returns the setting on_complete, which is channel/queue or empty.
	SummaryQueue() string
}

// A Fetcher is an expander that brings in messages from outside when a message
// triggers it. Its emit works like a source's: each call is a separate commit,
// which is kept whatever the result is, and redeliveries are dropped by their
// source ids. The emitted messages are new arrivals, with their own trace ids
// and keys.
type Fetcher interface {
	Expander
	// Fetches only marks the type, and is never called.
	Fetches()
}

// A Prober is a processor with a start-up check: it can test whether it is able
// to work, without a message and without an outside effect. The engine calls
// Probe at start, and again for as long as it returns an error. An operator then
// sees the error before any message arrives.
//
// This check is unrelated to the probes of a queue, which are real messages.
type Prober interface {
	Probe(ctx context.Context) error
}

// Env is what the engine gives a device when it opens it.
type Env struct {
	// Channel and Device are the names in the channel file.
	Channel, Device string
	// ChannelID stays the same when the channel is renamed. It is the channel's
	// first name, unless that name was already in use.
	ChannelID string
	// MaxBody is the largest body that the server accepts, or that a device may
	// produce.
	MaxBody Size
	// MaxDepth is the deepest nesting of JSON or XML that the server accepts. It may be 0, for the default.
	MaxDepth int
	// Namespaces are the channel's XML namespaces, by prefix.
	Namespaces map[string]string
	// Previous is the config struct of the device before this one, or nil if that is a queue or a branch.
	Previous any
	// Later has the config structs of the devices after this one, without queues and branches.
	Later []any
	// Streams is true for a source that may emit a [Message.File], because a [Streamer] follows it.
	Streams bool
	// Charset is the setting charset of a source whose kind has [Kind.Decodes].
	Charset string
	// Remember is how long intake remembers a source id. A redelivery within that
	// time is dropped.
	Remember time.Duration
	// Log is the server's log, with secrets redacted. Do not write bodies to it;
	// for a message's history use [Message.Log]. Warnings and errors are also
	// kept in the event log. An attribute named "reason" goes only to the event
	// log.
	Log *slog.Logger
	// Redact masks the channel's secrets. The engine redacts all text from a
	// device, but it cannot recognize a secret that has been cut short. So call
	// Redact before you shorten a partner's text.
	Redact func(text string) string
	// Health marks the device as unhealthy with a cause, or as healthy with nil.
	// It is cheap and logs only changes, so a source calls it after every poll. A
	// processor need not call it: the engine derives its health from its cancels
	// and passes.
	Health func(err error)
	// Refused tells the engine that a source has turned a sender away without
	// emitting its message, for example for a wrong token. A source that refuses
	// everything is shown to operators. The cause must not quote the message.
	// Refused is nil outside a running engine.
	Refused func(cause error)
	// Receipts stores what is needed to acknowledge a message, so that a later
	// device can do that.
	Receipts Receipts
	// Journal stores what a destination must know if its delivery is repeated. It
	// is nil in a rehearsal.
	Journal Journal
	// Synchronous is true if the device's queue is synchronous, which means that
	// a message that fails is not stored. For a source or an expander, this is
	// the queue that it emits into. For any other device, it is the queue before
	// it.
	Synchronous bool
	// Restricted is true if the device's text about a message may contain a
	// secret in a form that redaction misses. Do not write such text to Log. The
	// same applies to any text about a restricted message.
	Restricted bool
	// State is where a source saves its progress. It is nil in a rehearsal.
	State State
	// Paused reports whether the source is stopped on purpose: by an operator, or because its
	// synchronous queue is paused or disabled. It is nil in a rehearsal.
	Paused func() bool
	// Memory is where a source reserves memory before it reads bodies.
	Memory Memory
	// SMTP is the server's mail server, if it has one.
	SMTP SMTP
}
