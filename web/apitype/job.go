package apitype

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// A BulkAction is a request to act on many messages, which are selected by IDs or by Filter.
type BulkAction struct {
	Action    record.Action `json:"action"`
	From      string        `json:"from"`
	To        string        `json:"to,omitempty"`
	Note      string        `json:"note"`
	IDs       []string      `json:"ids,omitempty"`
	Filter    *Filter       `json:"filter,omitempty"`
	Limit     int           `json:"limit,omitempty"`
	PerSecond float64       `json:"per_second,omitempty"`
	AsOf      time.Time     `json:"as_of,omitzero"`
}

// A DryRun says how many messages a [BulkAction] would select.
type DryRun struct {
	Count   int64     `json:"count"`
	AtLeast bool      `json:"at_least"`
	AsOf    time.Time `json:"as_of"`
	// Unsearched counts the restricted messages that a filter on bodies left out.
	Unsearched int64 `json:"unsearched,omitempty"`
	// Erases says that the action is final, since it erases the bodies.
	Erases bool `json:"erases,omitempty"`
}

// A Job is a stored [BulkAction] with its progress.
type Job struct {
	ID            string        `json:"id"`
	Channel       string        `json:"channel"`
	Queue         string        `json:"queue"`
	Action        record.Action `json:"action"`
	From          string        `json:"from,omitempty"`
	To            string        `json:"to,omitempty"`
	Filter        *Filter       `json:"filter,omitempty"`
	PerSecond     float64       `json:"per_second,omitempty"`
	Note          string        `json:"note,omitempty"`
	By            string        `json:"by"`
	State         string        `json:"state"`
	Done          int64         `json:"done"`
	Skipped       int64         `json:"skipped"`
	Count         int64         `json:"count"`
	AtLeast       bool          `json:"at_least"`
	WaitingReason string        `json:"waiting_reason,omitempty"`
	Results       *JobResults   `json:"results,omitempty"`
	Tried         *Summary      `json:"tried,omitempty"`
	CancelledBy   *string       `json:"cancelled_by,omitempty"`
	CreatedAt     time.Time     `json:"created_at"`
	FinishedAt    time.Time     `json:"finished_at,omitzero"`
}

// JobResults count the messages that a requeue, a copy or a move has queued, by what has become of them.
type JobResults struct {
	Processed int64 `json:"processed"`
	Filtered  int64 `json:"filtered"`
	Errored   int64 `json:"errored"`
	Shelved   int64 `json:"shelved,omitempty"`
	Purged    int64 `json:"purged,omitempty"`
	Waiting   int64 `json:"waiting"`
}

// DescribeResults lists the job's results that are not zero.
func (j Job) DescribeResults() string {
	r := j.Results
	if r == nil {
		return ""
	}
	failed := "failed"
	if j.Action == record.Requeue {
		failed = "failed again"
	}
	var parts []string
	add := func(n int64, text string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, text))
		}
	}
	add(r.Processed, "processed")
	add(r.Filtered, "filtered")
	add(r.Errored, failed)
	add(r.Shelved, "shelved")
	add(r.Purged, "purged")
	add(r.Waiting, "still waiting")
	return strings.Join(parts, ", ")
}
