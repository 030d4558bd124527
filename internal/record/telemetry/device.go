package telemetry

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A DeviceKey identifies a device by its channel's ID and its own.
type DeviceKey struct {
	Channel string `json:"channel"`
	Device  string `json:"device"`
}

// DeviceCounts count a device's results. A source passes what is stored, and fails what is refused permanently.
type DeviceCounts struct {
	Passed    int64 `json:"passed"`
	Filtered  int64 `json:"filtered"`
	Cancelled int64 `json:"cancelled"`
	// Doubtful counts the failures that may be the partner's fault, and that left their message waiting.
	Doubtful int64 `json:"doubtful"`
	Failed   int64 `json:"failed"`
	Delayed  int64 `json:"delayed"`
}

// ByOutcome returns the counts by their names in the API and the metrics. It has "doubtful" only after such a failure.
func (c DeviceCounts) ByOutcome() map[devices.Outcome]int64 {
	counts := map[devices.Outcome]int64{
		devices.Passed: c.Passed, devices.Filtered: c.Filtered, devices.Cancelled: c.Cancelled,
		devices.Failed: c.Failed, devices.Delayed: c.Delayed,
	}
	if c.Doubtful > 0 {
		counts["doubtful"] = c.Doubtful
	}
	return counts
}

// A StreakKind says what a [Streak] counts.
type StreakKind string

// The kinds of streak.
const (
	// Outages are cancels and doubtful failures. Any other result ends the streak.
	Outages StreakKind = "outages"
	// Errors are messages that were errored, or returned to their source. A message that passes ends the streak.
	Errors StreakKind = "errors"
	// Refusals are messages that a source did not accept. One that it accepts ends the streak.
	Refusals StreakKind = "refusals"
)

// StreakLifetime is how long a streak is kept after its last failure.
const StreakLifetime = 24 * time.Hour

// A Streak is an unbroken series of failures at one device.
type Streak struct {
	Failures int64     `json:"failures"`
	Since    time.Time `json:"since"`
	// LastAt, Cause and Doubtful describe the last failure. Cause may quote a message.
	LastAt time.Time `json:"last_at"`
	Cause  string    `json:"cause"`
	// Message is the id of that message, or 0.
	Message int64 `json:"message"`
	// Doubtful says that it was a doubtful failure, and that it left its message waiting.
	Doubtful bool `json:"doubtful"`
}

// A NodeFault is a device's own statement that it cannot work on one node.
type NodeFault struct {
	Node  string    `json:"node_name"`
	Since time.Time `json:"since"`
	Cause string    `json:"cause"`
}

// DeviceResults are what a device has done over some time.
type DeviceResults struct {
	DeviceCounts
	// PassedAt is the time of the last result that was no failure, and AnsweredAt of the last that was no outage.
	PassedAt   time.Time `json:"passed_at,omitzero"`
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	// Streaks has the latest streak of each kind.
	Streaks map[StreakKind]Streak `json:"streaks,omitempty"`
}

// A DeviceRecord is what all nodes together have stored about a device. Another node's success may have ended a streak in it.
type DeviceRecord struct {
	DeviceResults
	// CountedSince is when the first result was stored, or zero.
	CountedSince time.Time
	// Faults are those on the live nodes that run the device, the oldest first.
	Faults []NodeFault
}
