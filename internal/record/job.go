package record

import (
	"encoding/json"
	"time"
)

// An Action is something that an operator does to stored messages.
type Action string

// HasTarget reports whether the action stores messages in another queue.
func (a Action) HasTarget() bool { return a == Copy || a == Move }

// The actions.
const (
	// Requeue queues a message again, at its original position. An errored message
	// resumes at the device that failed, and any other starts from the top.
	Requeue Action = "requeue"
	// Shelve marks an error as seen, and not to be sent again.
	Shelve Action = "shelve"
	// Purge deletes a message with its history.
	Purge Action = "purge"
	// Copy stores a message, as it was received, in another queue too.
	Copy Action = "copy"
	// Move hands a waiting or errored message over to another queue.
	Move Action = "move"
)

// A JobRequest is an operator's action on some of a queue's messages.
type JobRequest struct {
	Action Action `json:"action"`
	// FromFirstDevice makes a requeue or a move start again from the message as received.
	FromTop bool `json:"from_top,omitempty"`
	// Next makes a requeue take only the messages that were errored at a removed device, and continue them at the next one.
	Next bool `json:"next,omitempty"`
	// Continuations maps each removed device to the resume point that replaces it. It is computed for each step of the job.
	Continuations map[string]string `json:"-"`
	// Erases makes a shelve or a move erase the bodies of the messages that stay in the queue.
	Erases bool `json:"erases,omitempty"`
	// Waiting makes a move or a purge take waiting messages too. That requires a queue that no running node has loaded.
	Waiting bool `json:"waiting,omitempty"`
	// To is the queue that a copy or a move goes to, as channel/queue.
	To string `json:"to,omitempty"`
	// ToID is the id of that queue, which a rename does not change.
	ToID QueueID `json:"to_id,omitempty"`
	// IDs lists the messages in ascending order. If it is empty, Filter selects them.
	IDs    []int64 `json:"ids,omitempty"`
	Filter Filter  `json:"filter,omitzero"`
	// AsOf, unless zero, excludes the messages that were settled after it.
	AsOf time.Time `json:"as_of,omitzero"`
	// Limit, unless 0, ends the job after it has acted on that many messages.
	Limit int64 `json:"limit,omitempty"`
	// PerSecond, unless 0, limits how many messages the job acts on in a second.
	PerSecond float64 `json:"per_second,omitempty"`
	// Expected is how many messages matched before the job began.
	Expected ExpectedCount `json:"expected,omitzero"`
	By       string        `json:"by"`
	Note     string        `json:"note,omitempty"`
	// Entry is appended to the history of each message.
	Entry string `json:"entry"`
	// AuditEntry, unless zero, is the entry of the audit log to which each step adds its messages.
	AuditEntry LogPosition `json:"audit_entry,omitzero"`
}

// Skips reports whether the request does not apply to a message in its current state.
func (r JobRequest) Skips(m Summary) bool {
	if m.State.Waits() {
		return !r.Waiting
	}
	if r.Next {
		_, canContinue := r.Continuations[m.ResumePoint]
		failed := m.State == Errored || m.State == Shelved
		if !canContinue || !failed {
			return true
		}
	}
	needsError := r.Action == Shelve || r.Action == Move
	needsBody := r.Action == Requeue || r.Action == Copy || r.Action == Move
	return (needsError && m.State != Errored) || (needsBody && (m.Erased || m.Replaced))
}

// States returns the states of the messages that the request may act on.
func (r JobRequest) States() []State {
	if r.Filter.State.Waits() {
		return []State{Errored} // a purge first errors the waiting messages that it takes
	}
	if r.Filter.State != "" {
		return []State{r.Filter.State}
	}
	return []State{Processed, Filtered, Errored, Shelved}
}

// Fingerprint returns a value that is equal for requests that do the same thing to the same messages.
func (r JobRequest) Fingerprint() []byte {
	relevant := JobRequest{
		Action: r.Action, FromTop: r.FromTop, Next: r.Next, To: r.To,
		IDs: r.IDs, Filter: r.Filter.Normalized(), Limit: r.Limit,
	}
	encoded, _ := json.Marshal(relevant) // the whole request has been encoded before, so this cannot fail
	return encoded
}

// ExpectedCount is how many messages a request selects.
type ExpectedCount struct {
	Count int64 `json:"count"`
	// AtLeast says that the counting stopped before the end.
	AtLeast bool `json:"at_least,omitempty"`
}

// A Job is a stored request and its progress. It acts on each message at most once, in arrival
// order. It acts on a settled message only if that was settled before the job was created.
type Job struct {
	ID             int64
	QueueID        QueueID
	Channel, Queue string
	JobRequest
	CreatedAt time.Time
	// FinishedAt is zero while the job runs.
	FinishedAt time.Time
	// CancelledBy is who ended the job early, if anyone did.
	CancelledBy *string
	// Obstacle says what a running job is waiting for, if anything.
	Obstacle string
	// Done counts the messages acted on, and Skipped those that matched but that the action does not apply to.
	Done, Skipped int64
	// Results say what has become of the messages that the job has queued.
	Results JobResults
	// Tried is the current state of the message that a job with a limit of 1 acted on. It is set only when a single job is read.
	Tried *Summary

	// Result has the final counts, if the latest step was to end the job.
	Result *JobResult

	// Cursor is the id up to which the job has examined messages. LastID is the highest id in the latest step that acted on any.
	Cursor, LastID int64
	ClaimedAt      time.Time
}

// State returns "running", "done" or "cancelled".
func (j Job) State() string {
	switch {
	case j.FinishedAt.IsZero():
		return "running"
	case j.CancelledBy != nil:
		return "cancelled"
	}
	return "done"
}

// Cutoff returns the time by which a message must have been settled for the job to act on it.
func (j Job) Cutoff() time.Time {
	if !j.AsOf.IsZero() && j.AsOf.Before(j.CreatedAt) {
		return j.AsOf
	}
	return j.CreatedAt
}

// A JobResult is how many messages a job has acted on and skipped in all.
type JobResult struct{ Done, Skipped int64 }
