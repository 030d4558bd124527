package record

import (
	"cmp"
	"time"
)

// A Ref describes a waiting message without its content. It has what the queue's owner needs to decide when the message runs.
type Ref struct {
	ID int64
	// Version rises each time an attempt is stored or the message is requeued.
	Version int32
	// Size and MetaSize are those of the body and the metadata as received.
	Size, MetaSize int32
	// ProgressSize is the size of its progress: see [Progress.ExtraSize].
	ProgressSize int32
	Key          string
	OrderRule    OrderRule
	DueAt        time.Time
	// FixPosition and Pace are as in [Message].
	FixPosition int64
	Pace        Pace
	// Requeued says that an operator has requeued the message at least once.
	Requeued bool
	// Fresh is as in [Message].
	Fresh bool
}

// Position returns the number by which the queue orders the message. No two waiting messages have the same.
func (r Ref) Position() int64 { return cmp.Or(r.FixPosition, r.ID) }
