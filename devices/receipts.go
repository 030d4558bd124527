package devices

import (
	"context"
	"time"
)

// A Receipt is what is needed to acknowledge one delivery of a message to its
// origin.
type Receipt struct {
	// SourceID is the [Message.SourceID] under which the message is emitted.
	SourceID string
	// Handle is empty if no receipt is stored.
	Handle string
	// Done is true once the message has been acknowledged.
	Done bool
}

// Receipts lets a source or fetcher leave the acknowledgement of its messages
// to a later device, in any channel and on any node. origin names where the
// messages came from. If the database is down, each call waits for it until ctx
// ends, as [Emit] does.
type Receipts interface {
	// Keep stores the handles, replacing older ones. Call it before their
	// messages are emitted. It sets Done in the receipts that are already done.
	// It also restarts the time for which intake remembers each source id, so a
	// message that is redelivered again and again is never stored twice.
	Keep(ctx context.Context, origin string, receipts []Receipt) error
	// Dropped returns the source ids whose messages were dropped on purpose. That
	// is so if, among the message and its descendants, none is waiting or
	// errored, and at least one is filtered or shelved. Pass only ids that this
	// device's emit has accepted.
	Dropped(ctx context.Context, sourceIDs []string) ([]string, error)
	// Find returns the newest receipt for each source id.
	Find(ctx context.Context, origin string, sourceIDs []string) ([]Receipt, error)
	// Finish marks the receipts as done.
	Finish(ctx context.Context, origin string, sourceIDs []string) error
}

// A ReceiptTracker is a [Receipts] that knows which messages are still being
// processed, so a source can stop its origin from delivering them again. The
// engine's Receipts implements it, except in a rehearsal.
type ReceiptTracker interface {
	// Waiting returns the source ids whose receipts are not done, and whose
	// messages or descendants wait in a queue. It restarts the time for which
	// intake remembers each.
	Waiting(ctx context.Context, origin string, sourceIDs []string) ([]string, error)
	// Open returns up to limit of the newest receipts that are not done.
	Open(ctx context.Context, origin string, limit int) ([]OpenReceipt, error)
}

// An OpenReceipt is a receipt that is not done, with the time of its last
// [Receipts.Keep].
type OpenReceipt struct {
	Receipt
	KeptAt time.Time
}
