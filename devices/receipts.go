package devices

import (
	"context"
	"time"
)

// A Receipt is what acknowledges one delivery of a message to its origin.
type Receipt struct {
	// SourceID is the [Message.SourceID] under which the message is emitted.
	SourceID string
	// Handle is empty where no receipt is kept.
	Handle string
	// Done says that the message has been acknowledged.
	Done bool
}

// Receipts lets a source or fetcher leave the acknowledgement of its messages
// to a later device, in any channel and on any node. origin names where they
// came from. Like [Emit], each call waits for the database while ctx lasts.
type Receipts interface {
	// Keep stores the handles in place of older ones, before their messages
	// are emitted, and sets Done in those that are done. Intake remembers each
	// source id anew, so a message that keeps coming back is never stored twice.
	Keep(ctx context.Context, origin string, receipts []Receipt) error
	// Dropped returns those of the source ids, all accepted by this device's
	// emit, whose way has ended on purpose: of the message and its
	// descendants none waits or is errored, and one is filtered or shelved.
	Dropped(ctx context.Context, sourceIDs []string) ([]string, error)
	// Find returns the newest receipt for each source id.
	Find(ctx context.Context, origin string, sourceIDs []string) ([]Receipt, error)
	// Finish marks the receipts as done.
	Finish(ctx context.Context, origin string, sourceIDs []string) error
}

// A ReceiptTracker is [Receipts] that can tell which messages are still on
// their way, so that a source can keep its origin from delivering them again.
// The engine's Receipts is one, except in a rehearsal.
type ReceiptTracker interface {
	// Waiting returns those of the source ids whose receipts are not done, and
	// whose messages or their descendants wait in a queue. Intake remembers each anew.
	Waiting(ctx context.Context, origin string, sourceIDs []string) ([]string, error)
	// Open returns up to limit of the newest receipts that are not done.
	Open(ctx context.Context, origin string, limit int) ([]OpenReceipt, error)
}

// An OpenReceipt is a receipt that is not done, with the time when it was last kept.
type OpenReceipt struct {
	Receipt
	KeptAt time.Time
}
