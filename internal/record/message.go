package record

import (
	"time"

	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record/layout"
)

// A Message is a message as the database stores it: as it was received, with
// its progress since. A read fills in only the fields that its caller needs.
//
// Devices work on a [devices.Message]. convert.go has the conversions.
type Message struct {
	// ID is 0 until the message is stored.
	ID int64
	// Version rises each time an attempt is stored or the message is requeued. Its SQL column is turn.
	Version int32
	// Fresh says that the database had nothing but the message as received, when this was stored or read.
	Fresh   bool
	TraceID [16]byte
	// StartsTrace says that the TraceID was made for this message. It is not read back.
	StartsTrace bool
	ReceivedAt  time.Time

	// Body and Meta are as received. Body is nil if it was erased.
	Body []byte
	Meta string
	// Size is the size of the body as received, also when Body was not read.
	Size int32
	// Restricted says that only administrators may read Body and Meta.
	Restricted bool

	// Sender identifies where the message came from, usually the source device.
	Sender Sender
	// RunsPreQueue is true if the message goes through the devices before the queue.
	// Messages from the source do. Those that are handed over or sent to the queue do not.
	RunsPreQueue bool
	// Parent is the id of the message that made this one: by a hand-over, a fetcher or a copy. It is 0 if there is none.
	Parent int64
	// Hops counts the branches that the message and its ancestors have passed.
	Hops int32
	// LoopFanOut limits loops. A branch can make several copies of a message that can all come back to the same
	// queue. LoopFanOut is the product of the numbers of such copies, or 0 if no branch has made several.
	// Package stage fails the message if a further pass would take it above maxLoopFanOut.
	LoopFanOut int32

	// PartOf is set for a new part of a split whose progress is followed. It is not read back.
	PartOf *Split

	// Key and the values of Fields are shortened by [IndexText].
	Key    string
	Fields map[string]string
	// OrderRule identifies the order_by and concurrency settings that gave the Key.
	OrderRule OrderRule
	// FixPosition is 0 unless the message is a fix: an edited copy that has replaced its original. A fix
	// runs at the original's position, which is the id of the first message in the chain of replacements.
	FixPosition int64
	// Pace is set if a job with a rate has queued the message.
	Pace Pace

	// SourceID is the message's id in its Origin, shortened by [IndexText]. Another
	// message with the same id is a duplicate until RememberUntil.
	SourceID      string
	Origin        Origin
	RememberUntil time.Time
	// DedupKey is a business key, shortened by [IndexText], or empty.
	// Another message with the same key is a duplicate until DedupUntil.
	DedupKey   string
	DedupUntil time.Time
	// MaybeStored says that an earlier commit of the message gave no answer, and so may have succeeded.
	MaybeStored bool

	Progress
}

// An Origin is the system that a source id belongs to, for a source that can read from several.
type Origin struct {
	// Name is shortened by [IndexText]. It is empty if the source has only one origin.
	Name string
	// Moved says that the message had the same id in another origin before.
	// For example, SQS has moved it to a dead-letter queue.
	Moved bool
}

// FromFirstDevice is the resume point of a message that starts again at the first device after its source.
const FromFirstDevice = layout.Top

// Progress is how far a message has come since it was received.
type Progress struct {
	State State
	// Device is the ID of the device where the message resumes or ended. For a waiting message,
	// empty means the first device after the queue, and [FromFirstDevice] means the first device after the source.
	Device string
	Reason string
	// History is the encoded steps: see [Append] and [Steps].
	History string

	// FinalBody and FinalMeta are the latest version of the message: after the last device that
	// has passed it. A waiting message resumes with them. They are nil and empty while unchanged.
	// "Final" is the word that the API uses for this version. It does not mean that the message is in a final state.
	FinalBody []byte
	FinalMeta string
	// FullSize is the size of FinalBody before it was truncated. It is 0 if FinalBody was not truncated.
	FullSize int32
	// FinalRestricted says that only administrators may read FinalBody and FinalMeta.
	// This flag is never cleared in the database.
	FinalRestricted bool
	// ErasesBody says that the body as received is not to be kept.
	ErasesBody bool

	// Attempts counts all attempts, and Requeues counts an operator's requeues.
	Attempts, Requeues int32
	// Failures and Cancels count those outcomes at Device.
	Failures, Cancels int32
	// Doubt describes the failures of a message that waits at Device, or is nil.
	Doubt *doubt.Record
	// WasDelayed says that Device has delayed the message. The device sees it as [devices.Message.Woken].
	WasDelayed bool
	// DueAt is the earliest time of the next attempt, or zero.
	DueAt time.Time
	// HoldsKey says that the message is errored, and stops the later messages of its key.
	HoldsKey bool
	// QueuedAt is when the message was received or last requeued.
	QueuedAt time.Time
	// WokeAt is when the last delay since then ended, or zero.
	WokeAt time.Time
	// Split is set if the message was divided, and this commit stores none of its parts. It is not read back.
	Split *Split
}

// ExtraSize is how many bytes the progress adds to a message.
func (p *Progress) ExtraSize() int32 {
	return int32(len(p.FinalBody) + len(p.FinalMeta) + len(p.History))
}

// Changed reports whether devices have changed the body or the metadata.
func (p *Progress) Changed() bool { return p.FinalBody != nil || p.FinalMeta != "" }

// Untouched reports whether the message waits as it was received, with no resume point, history or pace.
func (m *Message) Untouched() bool {
	atStart := m.State == Queued && m.Device == "" && m.History == "" && m.Pace == Pace{}
	return atStart && !m.Changed() && !m.ErasesBody && !m.FinalRestricted
}

// Backlog returns what the message adds to its queue's backlog when it is stored.
func (m *Message) Backlog() Backlog {
	if m.State != Queued {
		return Backlog{}
	}
	return Backlog{Messages: 1, Bytes: int64(len(m.Body))}
}

// Ref returns the reference to a stored message.
func (m *Message) Ref() Ref {
	return Ref{
		ID: m.ID, Version: m.Version, Key: m.Key, OrderRule: m.OrderRule, DueAt: m.DueAt, FixPosition: m.FixPosition, Pace: m.Pace,
		Size: m.Size, MetaSize: int32(len(m.Meta)), ProgressSize: m.ExtraSize(), Fresh: m.Fresh,
	}
}
