package stage

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record"
)

// An Attempt is one run of a message through a stage. The caller fills in what
// is stored of the message, and the stage updates the attempt with the result.
type Attempt struct {
	// Message has the changes of the devices that passed or delayed it. Those of any other device are undone.
	Message *devices.Message
	// Identity is the text from which the message's idempotency keys are derived.
	Identity string

	// State is empty while the message runs. Queued means that it is to run again at DueAt.
	State record.State
	// Device names the device to start at. Afterwards it names the one that stopped the message.
	Device string
	Reason string
	DueAt  time.Time
	// Steps are what this attempt adds to the message's history.
	Steps []record.Step
	// Successors must be stored in the commit that settles the attempt.
	Successors []Successor
	// Split is set if the message was divided, and the progress of its parts is followed. It may have none.
	Split *Split

	// Failures and Cancels count those outcomes at Device.
	Failures, Cancels int32
	// Doubt describes the earlier failures at Device, or is nil. The stage replaces the record, and never changes it.
	Doubt *doubt.Record
	// Requeues counts an operator's requeues, and Hops the branches that the message has passed.
	Requeues, Hops int32
	// LoopFanOut is [record.Message.LoopFanOut].
	LoopFanOut int32

	// Unlabelled makes the message stop when it reaches the queue, so that the caller can label it.
	Unlabelled bool
	// AtQueue says that an Unlabelled message has stopped there.
	AtQueue bool
	// EndedByEngine says that the engine ended the message, and no device did. The attempt is then not counted.
	EndedByEngine bool
	// FailedButAccepted says that the partner of Device has or may have accepted the message, although the last call failed.
	FailedButAccepted bool

	memory footprint
	// evidence is the latest send time among the messages that had passed the device before the current call.
	evidence time.Time
}

// Ended reports whether the attempt has its result, so that no further device may run.
// The message itself may still wait for another attempt.
func (a *Attempt) Ended() bool { return a.State != "" }

// stopAt leaves the message queued, to resume at the named device.
func (a *Attempt) stopAt(device string) {
	a.State = record.Queued
	a.Device = device
	a.EndedByEngine = true
}

// stopAtQueue leaves the message queued at the start of its stage, unless a device has stopped it already.
func (a *Attempt) stopAtQueue() {
	if !a.Ended() {
		a.stopAt("")
		a.AtQueue = true
	}
}

// RefuseDelay errors the message if a device has delayed it. It is for messages that are not stored, and so cannot wait.
func (a *Attempt) RefuseDelay() {
	if a.State == record.Delayed {
		a.State = record.Errored
		a.Reason = "a message cannot be delayed before it is stored"
		a.DueAt = time.Time{}
	}
}

// BeforeHandover returns a copy of the attempt as it was just before it made its successors.
// Making them has no outside effect, so the message can safely resume there.
func (a *Attempt) BeforeHandover(reason string) *Attempt {
	last := len(a.Steps) - 1
	before := *a
	before.stopAt(a.Steps[last].Device)
	before.Reason = reason
	before.Steps = a.Steps[:last]
	before.Successors = nil
	before.Split = nil
	return &before
}

// StoredIdentity returns the [Attempt.Identity] of a stored message.
func StoredIdentity(m *devices.Message) string { return m.TraceID + "/" + m.ID }

// SourceIdentity returns the [Attempt.Identity] of a message that has a source id and is not stored yet.
// address is that of the queue which it is going to.
func SourceIdentity(address, source, sourceID string) string {
	return address + "/" + source + "/" + sourceID
}

// prepareFor sets the fields of the message that depend on the device.
// It returns a copy of the message, with which the device's changes can be undone.
func (a *Attempt) prepareFor(d *Device) devices.Message {
	m := a.Message
	m.ProgramOutput = 0
	m.ProgramFailed = false
	m.Unanswered = a.Doubt.MayHaveArrived()
	if a.Doubt != nil {
		a.evidence = d.Partner.Evidence()
	}
	m.IdempotencyKey = idempotencyKey(a.Identity, d.ID, a.Requeues)
	return *m
}

// idempotencyKey returns a digest of "identity/device/requeues". Partners remember these keys, so the format must not change.
func idempotencyKey(identity, deviceID string, requeues int32) string {
	text := make([]byte, 0, 128)
	text = append(text, identity...)
	text = append(text, '/')
	text = append(text, deviceID...)
	text = append(text, '/')
	text = strconv.AppendInt(text, int64(requeues), 10)
	digest := sha256.Sum256(text)
	return string(hex.AppendEncode(text[:0], digest[:16]))
}
