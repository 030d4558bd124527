package account

import (
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// An AuditEntry says who did what.
type AuditEntry struct {
	record.LogPosition
	Actor, Token, Address, Action, Path, Detail, Outcome string
	// LastAt is when the entry last gained messages or was repeated. It is zero for an entry of one moment.
	LastAt time.Time
}

// A Use is what an audit entry did with a message.
type Use string

// The uses.
const (
	// Seen means that a response had the message's key, fields or content.
	Seen Use = "seen"
	// Exported is Seen for a response that is a file.
	Exported Use = "exported"
	Changed  Use = "changed"
	Created  Use = "created"
	// Copied means that another message was made from it.
	Copied Use = "copied"
	// Requested means that a request named the message, and was refused, did nothing or has no known result.
	Requested Use = "requested"
)

// MessageUses has the ids of messages by their use. An id may occur more than once.
type MessageUses map[Use][]int64

// Discloses reports whether any message was seen or exported.
func (m MessageUses) Discloses() bool { return len(m[Seen])+len(m[Exported]) > 0 }

// An IDRange is the message ids from First to Last, inclusive.
type IDRange struct{ First, Last int64 }

// CountIDs returns how many ids the ranges have.
func CountIDs(ranges []IDRange) (count int64) {
	for _, r := range ranges {
		count += r.Last - r.First + 1
	}
	return count
}

// AuditMessages are messages that have the same use in one audit entry.
type AuditMessages struct {
	Entry record.LogPosition
	Use   Use
	// Count may be more than Ranges has, if only the first ids were read.
	Count int64
	// Ranges are in ascending order.
	Ranges []IDRange
}

// An AuditFilter selects audit entries. An empty field matches all.
type AuditFilter struct {
	Actor, Action, Outcome, Address string
	// Message selects the entries that used that message. Those that only [Requested] it are selected if their result
	// is unknown, or if Outcome is set.
	Message int64
	// SQSMessage is the id of a message that was sent to SQS.
	SQSMessage string
	// Since is inclusive, and Until exclusive. An entry matches if any part of its period lies between them.
	Since, Until time.Time
	// About is text to find in the path or the detail, or a whole address. Letter case is ignored, and a number
	// does not match part of a longer one.
	About string
}
