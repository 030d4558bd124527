package devices

import "context"

// A Journal keeps one entry for each delivery, which a message's
// [Message.IdempotencyKey] names. A destination that cannot get the same answer
// twice writes the answer there before its partner commits, and reads it back
// if the delivery is repeated, on any node.
//
// An entry lasts while its message waits in the queue. In a synchronous queue
// it lasts as long as a source id. Each call waits for the database while ctx lasts.
type Journal interface {
	// Read returns each message's entry, or the zero Entry.
	Read(ctx context.Context, messages []*Message) ([]Entry, error)
	// Write stores an entry for each message, all or none. It fails if one has
	// changed since it was read, as when two nodes work on the message at once.
	Write(ctx context.Context, messages []*Message, entries []Entry) error
}

// An Entry is what a [Journal] has for one delivery.
type Entry struct {
	// Version tells the entry from every other of its delivery. It is not empty.
	Version string
	// Replaces is, for Write, the version that was read, or empty if there was none.
	Replaces string
	Value    []byte
}
