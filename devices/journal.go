package devices

import "context"

// A Journal stores one entry for each delivery, identified by
// [Message.IdempotencyKey]. It is for a destination that cannot get the same
// answer from its partner twice. The destination writes the answer to the
// journal before the partner commits, and reads it back if the delivery is
// repeated on any node.
//
// An entry is kept while its message waits in the queue. In a synchronous queue
// it is kept as long as a source id is. If the database is down, each call
// waits for it until ctx ends.
type Journal interface {
	// Read returns each message's entry, or the zero Entry.
	Read(ctx context.Context, messages []*Message) ([]Entry, error)
	// Write stores an entry for each message, all or none. It fails if one has
	// changed since it was read, as when two nodes work on the message at once.
	Write(ctx context.Context, messages []*Message, entries []Entry) error
}

// An Entry is what a [Journal] stores for one delivery.
type Entry struct {
	// Version distinguishes the entry from all other entries of its delivery. It
	// must not be empty.
	Version string
	// Replaces is used by Write. It is the version that was read, or empty if
	// there was no entry.
	Replaces string
	Value    []byte
}
