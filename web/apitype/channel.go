package apitype

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
)

// A ChannelList has all loaded channels.
type ChannelList struct {
	Channels []Channel `json:"channels"`
}

// A Channel is the status of a channel and its devices.
type Channel struct {
	Name        string               `json:"name"`
	Description string               `json:"description"`
	Version     string               `json:"version"`
	State       inspect.ChannelState `json:"state"`
	Devices     []Device             `json:"devices"`
	Health
	// CountedSince is when the counts in the outcomes of the devices began.
	CountedSince time.Time `json:"counted_since,omitzero"`
	Stop         *Pause    `json:"stop,omitempty"`
	Issues       *Issues   `json:"trouble,omitempty"`
	Poll         *Poll     `json:"poll,omitempty"`
}

// Health is the verdict on a channel or a queue, with every reason why it needs attention, the most serious first.
type Health struct {
	Verdict inspect.Verdict `json:"health"`
	Causes  []Cause         `json:"causes"`
}

// A Cause is one reason why a channel needs attention.
type Cause struct {
	Kind      inspect.CauseKind `json:"kind"`
	Queue     string            `json:"queue"`
	Device    string            `json:"device,omitempty"`
	Text      string            `json:"text"`
	Since     time.Time         `json:"since,omitzero"`
	BlockedBy string            `json:"blocked_by,omitempty"`
}

// A Poll is the status of a source that polls. Node is empty if the source is not running.
type Poll struct {
	Node string `json:"node"`
	// Cursor is left out if the source keeps none, and for a viewer.
	Cursor        *string   `json:"cursor,omitempty"`
	LastPollAt    time.Time `json:"last_poll_at,omitzero"`
	Found         int64     `json:"found"`
	NextPollAt    time.Time `json:"next_poll_at,omitzero"`
	Requested     bool      `json:"requested"`
	WaitingReason string    `json:"waiting_reason"`
	LastError     string    `json:"last_error"`
	LastErrorAt   time.Time `json:"last_error_at,omitzero"`
	FailingSince  time.Time `json:"failing_since,omitzero"`
}

// Issues counts what needs attention in a channel.
type Issues struct {
	UnhealthyDevices int       `json:"unhealthy_devices"`
	StuckQueues      int       `json:"stuck_queues"`
	WaitingSince     time.Time `json:"waiting_since,omitzero"`
	Errors           int64     `json:"errors"`
}

// A Device is the status of one device. Queue is set if the device is a queue.
type Device struct {
	Name     string                    `json:"name"`
	Type     string                    `json:"type"`
	Role     devices.Role              `json:"role"`
	Summary  string                    `json:"summary"`
	Healthy  bool                      `json:"healthy"`
	Fault    *Fault                    `json:"fault,omitempty"`
	Pause    *Pause                    `json:"pause,omitempty"`
	Outcomes map[devices.Outcome]int64 `json:"outcomes,omitempty"`
	Queue    *Queue                    `json:"queue,omitempty"`
}

// A Fault says why a device is unhealthy, and since when.
type Fault struct {
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
}

// A Queue is the status of a queue, with its counts.
type Queue struct {
	Channel       string                 `json:"channel"`
	Name          string                 `json:"name"`
	Mode          config.Mode            `json:"mode"`
	Concurrency   int                    `json:"concurrency"`
	Fields        []string               `json:"fields"`
	Counts        map[record.State]int64 `json:"counts"`
	WaitingBytes  int64                  `json:"waiting_bytes"`
	Paused        bool                   `json:"paused"`
	Pause         *Pause                 `json:"pause,omitempty"`
	WaitingReason string                 `json:"waiting_reason"`
	BlockedBy     string                 `json:"blocked_by,omitempty"`
	Failing       []PartnerFailure       `json:"failing"`
	Stop          *Pause                 `json:"stop,omitempty"`
	Owner         string                 `json:"owner"`
	NextDueAt     time.Time              `json:"next_due_at,omitzero"`
	Disabled      bool                   `json:"disabled"`
	Full          bool                   `json:"full"`
	Orphaned      bool                   `json:"gone"`
	HeldKeys      int                    `json:"held_keys"`
	PausedKeys    int                    `json:"paused_keys"`
	Returned      int64                  `json:"returned"`

	OldestWaitingAt      time.Time `json:"oldest_waiting_at,omitzero"`
	OldestWaitingSeconds float64   `json:"oldest_waiting_seconds"`

	Health
}

// A Pause says who paused or stopped something, when and why.
type Pause struct {
	At     time.Time `json:"at"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
}

// A PartnerFailure describes the first message that waits for a failing partner.
type PartnerFailure struct {
	MessageID   string            `json:"message_id"`
	Device      string            `json:"device"`
	Situation   inspect.Situation `json:"situation"`
	Explanation string            `json:"explanation"`
	Since       time.Time         `json:"since"`
	LastAnswer  string            `json:"last_answer"`
	LastTryAt   time.Time         `json:"last_try_at"`
	NextTryAt   time.Time         `json:"next_try_at,omitzero"`
	GiveUpAt    time.Time         `json:"give_up_at,omitzero"`
}
