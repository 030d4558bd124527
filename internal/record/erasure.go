package record

import (
	"slices"
	"time"
)

// An ErasureRequest asks to erase the person who has a value in a declared field.
type ErasureRequest struct {
	Field string
	// Value is as it was typed. It is empty in an erasure that was read back.
	Value string
	// Waiting makes the erasure take queued and delayed messages too.
	Waiting bool
	By      string
	// AuditEntry, unless zero, is the entry of the audit log to which each step adds its messages.
	AuditEntry LogPosition
}

// An Erasure is a stored request and its progress. Once it has finished, it is the receipt.
type Erasure struct {
	ID int64
	ErasureRequest
	CreatedAt time.Time
	// FinishedAt is zero while the erasure runs.
	FinishedAt time.Time
	// Activity says what a running erasure does, or what it waits for.
	Activity string
	ErasureResult
}

// State returns "running", "done" or "incomplete".
func (e Erasure) State() string {
	switch {
	case e.FinishedAt.IsZero():
		return "running"
	case e.LeavesData():
		return "incomplete"
	}
	return "done"
}

// An ErasureResult is what an erasure has done, or what a dry run has found. It contains no personal data.
// It is stored as JSON, so its keys must never change.
type ErasureResult struct {
	Counts []ErasureCount `json:"counts,omitempty"`
	// AtLeast says that a dry run stopped counting before the end.
	AtLeast bool `json:"at_least,omitempty"`
	// Scrubbed counts the other records from which the value was removed, and Kept those that must keep it, by their kind.
	Scrubbed map[string]int64 `json:"scrubbed,omitempty"`
	Kept     map[string]int64 `json:"kept,omitempty"`
	// Doubtful counts the records that stay as they are, because the value in them may be someone else's, by their kind.
	Doubtful map[string]int64 `json:"doubtful,omitempty"`
	// Spared counts the relatives that stay, because they are or may be someone else's. SparedIDs are the first of them.
	Spared    int64   `json:"spared,omitempty"`
	SparedIDs []int64 `json:"spared_ids,omitempty"`
	// SharedIDs counts the source ids of erased messages that stay, because they may stand for other people's data too.
	SharedIDs int64 `json:"shared_ids,omitempty"`
	// Longer counts the other values of the field that contain the value.
	Longer int64 `json:"longer,omitempty"`
	// Mentions counts the other messages that still contain the value. MentionIDs are the first of them.
	Mentions   int64   `json:"mentions,omitempty"`
	MentionIDs []int64 `json:"mention_ids,omitempty"`
	// Undeclared lists the queues that have messages and do not declare the field, each as channel/queue.
	Undeclared []string `json:"undeclared,omitempty"`
	// Short says that the value was too short to be recognized in other messages or in free text.
	Short bool `json:"short,omitempty"`
	// IsName says that the value is also a name in Sluice, or a part of very many other values.
	IsName bool `json:"is_name,omitempty"`
}

// An ErasureCount is about the messages of one queue in one state.
type ErasureCount struct {
	Channel string `json:"channel"`
	Queue   string `json:"queue"`
	State   State  `json:"state"`
	// Removed counts the messages that are deleted, and Emptied those that lose only their content.
	Removed int64 `json:"removed"`
	Emptied int64 `json:"emptied"`
	// Left counts the messages that belong to the person, and stay as they are.
	Left int64 `json:"left"`
}

// Total returns the sums of the counts.
func (r ErasureResult) Total() (total ErasureCount) {
	for _, c := range r.Counts {
		total.Removed += c.Removed
		total.Emptied += c.Emptied
		total.Left += c.Left
	}
	return total
}

// HasWaiting reports whether any of the counted messages is queued or delayed.
func (r ErasureResult) HasWaiting() bool {
	return slices.ContainsFunc(r.Counts, func(c ErasureCount) bool { return c.State.Waits() })
}

// LeavesData reports whether the database is known to keep something about the person.
func (r ErasureResult) LeavesData() bool {
	return r.Total().Left > 0 || r.Mentions > 0 || len(r.Kept) > 0 || len(r.Doubtful) > 0
}

// ContentErased is the outcome of the step that an erasure adds to the history of a message that it empties.
const ContentErased = "erase"
