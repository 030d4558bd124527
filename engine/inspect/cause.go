package inspect

import (
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
)

// A CauseKind says why a channel needs attention, or why messages wait.
type CauseKind string

// The kinds of cause.
const (
	ChannelStopped CauseKind = "stopped"
	QueuePaused    CauseKind = "paused"
	QueueDisabled  CauseKind = "disabled"
	NoOwner        CauseKind = "no_owner"
	// Stalled is a reason that a node reports, such as a failing database.
	Stalled CauseKind = "stalled"
	// SlowCall is a message that has been running for long.
	SlowCall CauseKind = "slow"
	// Retrying is a message that waits for its next attempt, or for room in the next queue.
	Retrying  CauseKind = "retrying"
	KeyHeld   CauseKind = "held"
	KeyPaused CauseKind = "key_paused"
	// Scheduled is a wait that a throttle, a batch or a delay asks for.
	Scheduled CauseKind = "scheduled"
	QueueFull CauseKind = "full"
	QueueLate CauseKind = "late"

	DeviceUnhealthy CauseKind = "unhealthy"
	SourceRefusing  CauseKind = "refusing"
	SourcePaused    CauseKind = "source_paused"
	OpenErrors      CauseKind = "errors"
	OpenAlert       CauseKind = "alert"
)

// BlocksQueue reports whether a cause of this kind keeps messages in a queue, or out of it.
func (k CauseKind) BlocksQueue() bool {
	return !slices.Contains([]CauseKind{DeviceUnhealthy, SourceRefusing, SourcePaused, OpenErrors, OpenAlert}, k)
}

// A Cause is one reason why a channel needs attention, or why messages wait.
type Cause struct {
	Kind CauseKind
	// Queue names the queue that is affected. Device is set if the cause is in one of that queue's own devices.
	Queue, Device string
	// Text gives the cause in sentences, as the role may see it.
	Text string
	// Since is when the cause began. For a queue that is blocked, it is when the longest wait of a message began. It may be zero.
	Since time.Time
	// Blocker is set if an operator can retry, error or skip the message that others wait for.
	Blocker *Blocker
	// Harmless marks a wait that needs no attention.
	Harmless bool
	// Errors is the number of errored messages, for [OpenErrors].
	Errors int64
	// Fault is set for [DeviceUnhealthy].
	Fault *DeviceFault

	// atSource says that Device is the channel's source.
	atSource bool
	// forRoom says that a message waits for room in the next queue.
	forRoom bool
}

// A DeviceFault says how a device is unhealthy.
type DeviceFault struct {
	// Detail is the reason, as the role may see it. Summary is a sentence for an alert, and contains no part of a message.
	Detail, Summary string
	// Nodes are those on which the device cannot work, if the fault is not that of the whole cluster.
	Nodes []string
	// Waiting is the first message that waits for the device's partner, or nil.
	Waiting *PartnerFailure
	// OnlyWaiting says that nothing but that message shows a fault: the device has worked since it failed.
	OnlyWaiting bool
	// Streak is the series of failures that Detail quotes, or nil.
	Streak *telemetry.Streak
}

// A Blocker is a message that others wait for: one that is retrying, or an error that holds its key.
type Blocker struct {
	ID int64
	// Attempts is how often one that is retrying has been tried. It is 0 for an error.
	Attempts int32
	// Leaving says that it will be errored or shelved when the attempt in flight ends.
	Leaving bool
}

// Waits are the reasons why a queue or a message waits, the blocking one first.
type Waits []Cause

// String joins the reasons.
func (w Waits) String() string {
	texts := make([]string, len(w))
	for i, c := range w {
		texts[i] = c.Text
	}
	return joinSentences(texts...)
}

// Blocker returns the first message that an operator can act on, or nil.
func (w Waits) Blocker() *Blocker {
	for _, c := range w {
		if c.Blocker != nil {
			return c.Blocker
		}
	}
	return nil
}
