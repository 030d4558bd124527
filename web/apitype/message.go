package apitype

import (
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// A Summary is a message without its body and history.
type Summary struct {
	ID         string            `json:"id"`
	Channel    string            `json:"channel"`
	Queue      string            `json:"queue"`
	State      record.State      `json:"state"`
	Key        string            `json:"key"`
	TraceID    string            `json:"trace_id"`
	ParentID   string            `json:"parent_id"`
	CopyOf     string            `json:"copy_of"`
	ReplacedBy string            `json:"replaced_by,omitempty"`
	MovedTo    string            `json:"moved_to,omitempty"`
	Source     string            `json:"source"`
	SourceID   string            `json:"source_id"`
	Fields     map[string]string `json:"fields"`
	Size       int32             `json:"size"`
	Device     string            `json:"device"`
	Reason     string            `json:"reason"`
	Attempts   int32             `json:"attempts"`
	Holds      bool              `json:"holds"`
	Erased     bool              `json:"erased"`
	Restricted bool              `json:"restricted"`
	ReceivedAt time.Time         `json:"received_at"`
	TriedAt    time.Time         `json:"tried_at,omitzero"`
	DueAt      time.Time         `json:"due_at,omitzero"`
}

// A Hit is a message that a search has found. MatchedField names the field, if a field matched.
type Hit struct {
	Summary
	Matched      record.Match `json:"matched"`
	MatchedField string       `json:"matched_field,omitempty"`
}

// A Filter selects some of a queue's messages. Empty fields match every message.
type Filter struct {
	State    string            `json:"state,omitempty"`
	Since    time.Time         `json:"since,omitzero"`
	Until    time.Time         `json:"until,omitzero"`
	Key      string            `json:"key,omitempty"`
	Fields   map[string]string `json:"fields,omitempty"`
	Device   string            `json:"device,omitempty"`
	Reason   string            `json:"reason,omitempty"`
	Cause    string            `json:"cause,omitempty"`
	Split    string            `json:"split,omitempty"`
	Contains string            `json:"q,omitempty"`
}

// A Page is one page of a queue's messages.
type Page struct {
	Messages   []Summary `json:"messages"`
	NextCursor string    `json:"next_cursor"`
	PrevCursor string    `json:"prev_cursor"`
	Examined   int       `json:"examined"`
	Reached    time.Time `json:"reached,omitzero"`
	Unsearched int64     `json:"unsearched,omitempty"`
}

// An ErrorGroup is the errored messages that share a device and a cause.
type ErrorGroup struct {
	Device       string    `json:"device"`
	Cause        string    `json:"cause,omitempty"`
	Count        int64     `json:"count"`
	FirstAt      time.Time `json:"first_at"`
	LastAt       time.Time `json:"last_at"`
	SampleID     string    `json:"sample_id"`
	SampleReason string    `json:"sample_reason,omitempty"`
	Filter       Filter    `json:"filter"`
}

// ErrorGroups are the largest groups among a queue's errors.
type ErrorGroups struct {
	Groups     []ErrorGroup `json:"groups"`
	Examined   int64        `json:"examined"`
	Unlisted   int64        `json:"unlisted"`
	NextCursor string       `json:"next_cursor"`
}

// A MessageCommand is the body of a request to retry, error or skip one message.
type MessageCommand struct {
	Note     string `json:"note"`
	Attempts int    `json:"attempts,omitempty"`
}

// A CommandResult is the response to a [MessageCommand]. Pending is true if the command is stored but not yet applied.
type CommandResult struct {
	ID      string       `json:"id"`
	State   record.State `json:"state"`
	Pending bool         `json:"pending"`
}

// Imported counts the lines of an import by their result.
type Imported struct {
	Stored    int64 `json:"stored"`
	Duplicate int64 `json:"duplicate"`
	Skipped   int64 `json:"skipped"`
	// Deduplicated are those of the duplicates that the queue's dedup has filtered.
	Deduplicated int64 `json:"deduplicated,omitempty"`
	Filtered     int64 `json:"filtered,omitempty"`
	Errored      int64 `json:"errored,omitempty"`
}
