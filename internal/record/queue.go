package record

import "time"

// A QueueID identifies a queue in the database.
type QueueID int32

// AllQueues means all queues together.
const AllQueues QueueID = 0

// A Pause records who paused a queue or a key, when and why.
type Pause struct {
	At         time.Time
	By, Reason string
}

// MaxStoppedKeys limits how many paused keys, and how many held keys, are counted or listed.
const MaxStoppedKeys = 1000

// A StoppedKey is a key that is paused, or that an error holds. One that is both is listed twice.
type StoppedKey struct {
	Key string
	// Pause is set for a paused key, and HeldBy, the error's id, for a held one.
	Pause  *Pause
	HeldBy int64
}

// A Backlog is a number of waiting messages, and their size as received.
type Backlog struct{ Messages, Bytes int64 }

// Plus returns the sum of two backlogs.
func (b Backlog) Plus(other Backlog) Backlog {
	return Backlog{Messages: b.Messages + other.Messages, Bytes: b.Bytes + other.Bytes}
}

// A Quota limits a backlog. A zero field means no limit.
type Quota Backlog

// Applies reports whether the quota has any limit.
func (q Quota) Applies() bool { return q != Quota{} }

// Allows reports whether a backlog is within the quota.
func (q Quota) Allows(b Backlog) bool {
	return (q.Messages == 0 || b.Messages <= q.Messages) && (q.Bytes == 0 || b.Bytes <= q.Bytes)
}
