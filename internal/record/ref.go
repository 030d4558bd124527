package record

import "time"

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
	// Untouched says that the message had no attempt, resume point or history when it was read.
	Untouched bool
}
