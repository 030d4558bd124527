package repository

import (
	"time"

	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/layout"
)

// A State is where a message stands.
type State string

// The states. The first two wait, and the rest are settled.
const (
	Queued    State = "queued"
	Delayed   State = "delayed"
	Processed State = "processed"
	Filtered  State = "filtered"
	Errored   State = "errored"
	Shelved   State = "shelved"
)

// States returns every state, in the order that they are shown.
func States() []State { return []State{Queued, Delayed, Processed, Filtered, Errored, Shelved} }

// Waits reports whether a message in this state has still to be processed.
func (s State) Waits() bool { return s == Queued || s == Delayed }

// A QueueID names a queue in the database.
type QueueID int32

// An OrderRule identifies the order_by and the concurrency that a message was stored under.
type OrderRule int32

// FromTop is the resume point of a message that starts again at its source.
// No device can have this name.
const FromTop = layout.Top

// Progress is how far a message has come.
type Progress struct {
	State State
	// Device is the ID of the one where the message resumes or ended. Empty is the start of the queue's stage.
	Device string
	Reason string
	// History is the engine's own encoding, which can be added to by appending.
	History string
	// Body and Meta are nil and empty while they are as received.
	Body []byte
	Meta string
	// FullSize is the size of the body as it left, if Body holds less.
	FullSize int32
	// Attempts counts all tries, and Resends an operator's requeues.
	Attempts, Resends int32
	// Failures and Cancels count those outcomes at Device.
	Failures, Cancels int32
	// Doubt is what else a message that waits has met at Device, or nil.
	Doubt *doubt.Record
	// Woken says that Device has delayed the message.
	Woken bool
	// DueAt is the earliest time of the next try, or zero.
	DueAt time.Time
	// Holds says that this error stops the later messages of its key.
	Holds bool
	// FinalRestricted says that only administrators may read Body and Meta. Once it is stored, it stays.
	FinalRestricted bool
	// Erases says that the body as received is not to be kept.
	Erases bool
	// Since is when the message was received or last requeued.
	Since time.Time
}

// Weight is how many bytes the progress adds to a message.
func (p *Progress) Weight() int32 { return int32(len(p.Body) + len(p.Meta) + len(p.History)) }

// A Ref is what a queue's owner needs to put a waiting message in order.
type Ref struct {
	ID int64
	// Turn rises each time the message is settled or put back.
	Turn int32
	// Size and MetaSize are those of the body and the metadata as received.
	Size, MetaSize int32
	// Extra is the weight of its progress.
	Extra int32
	Key   string
	Rule  OrderRule
	DueAt time.Time
	// Untouched says that the message had no try, resume point or history when it was read.
	Untouched bool
}
