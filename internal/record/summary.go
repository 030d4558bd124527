package record

import (
	"cmp"
	"time"

	"github.com/sluice-engine/sluice/internal/doubt"
)

// A Summary is a stored message without its bodies, metadata and history.
type Summary struct {
	ID             int64
	QueueID        QueueID
	Channel, Queue string
	TraceID        [16]byte
	// Parent is the message that handed this one over, or 0.
	Parent int64
	Key    string
	// Sender has the current name of a source device, and not its ID.
	Sender     Sender
	SourceID   string
	Fields     map[string]string
	Size       int32
	ReceivedAt time.Time
	State      State
	// Device is where the message resumes or ended, and Reason is why.
	Device, Reason string
	// ResumePoint is what is stored for Device: its ID, or a resume point that is not a device.
	ResumePoint string
	Attempts    int32
	// TriedAt is the end of the last attempt, and DueAt the earliest time of the next. Either may be zero.
	TriedAt, DueAt time.Time
	// Cancels and Doubt are as in [Progress], for a message that waits.
	Cancels int32
	Doubt   *doubt.Record
	// HoldsKey says that the message is an error that holds its key.
	HoldsKey bool
	// FixPosition is as in [Message].
	FixPosition int64
	// Replaced says that a fix has closed the message. ReplacedBy is that fix, or 0 if nothing was stored for it.
	Replaced   bool
	ReplacedBy int64
	// MovedTo is the queue, as channel/queue, to which an operator has moved the message. Its state is then processed.
	MovedTo string
	// CopiedByJob says that an operator has copied the message, unedited, from its parent in another queue.
	CopiedByJob bool
	// Erased says that the body is no longer stored.
	Erased bool
	// Restricted says that only administrators may read the message as it was received,
	// and FinalRestricted as it left or will resume. The first implies the second.
	Restricted, FinalRestricted bool
}

// IsSourceFault reports whether the message only reports something that its
// source could not read, such as a file that is too large. It never had a body.
func (s Summary) IsSourceFault() bool {
	return s.Erased && s.Size == 0 && s.Sender != Direct && s.Device == string(s.Sender)
}

// CopyOf returns the message of which this one is an edited copy, or 0.
func (s Summary) CopyOf() int64 {
	if s.Sender != EditedCopy {
		return 0
	}
	return s.Parent
}

// IsCopy reports whether an operator has made the message as a copy of its parent, edited or not.
func (s Summary) IsCopy() bool { return s.CopiedByJob || s.CopyOf() != 0 }

// IsFixOf reports whether the message is the fix that has replaced original, or a part of that fix.
// A message cannot be copied once it is replaced, so its fix is its last copy.
func (s Summary) IsFixOf(original Summary) bool {
	return original.ReplacedBy != 0 && s.CopyOf() == original.ID && s.ID >= original.ReplacedBy
}

// MovedReason is the start of the reason of a message that was moved. The address of the other queue follows.
const MovedReason = "moved to "

// Status is the message's state, or "moved" or "replaced" if another message has taken its place.
func (s Summary) Status() string {
	switch {
	case s.MovedTo != "":
		return "moved"
	case s.Replaced:
		return "replaced"
	}
	return string(s.State)
}

// Position is as [Ref.Position].
func (s Summary) Position() int64 { return cmp.Or(s.FixPosition, s.ID) }

// WaitsForPartner reports whether the message waits after an outage or a doubtful failure.
func (s Summary) WaitsForPartner() bool {
	if s.State != Queued || s.Doubt == nil || s.Doubt.Since.IsZero() {
		return false
	}
	return s.Doubt.Doubtful || s.Cancels > 0
}

// IsRetrying reports whether the message has been tried, and keeps its position for another attempt.
func (s Summary) IsRetrying() bool { return s.State == Queued && !s.DueAt.IsZero() }
