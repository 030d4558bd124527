package devices

import "time"

// An Outcome is a device's decision about a message.
type Outcome string

// The five outcomes.
const (
	Passed    Outcome = "pass"
	Filtered  Outcome = "filter"
	Cancelled Outcome = "cancel"
	Failed    Outcome = "fail"
	Delayed   Outcome = "delay"
)

// A Result is a processor's answer for one message. The zero Result is invalid
// and fails the message, so a forgotten result never counts as a delivery.
type Result struct {
	Outcome Outcome
	// Reason explains a filter, a cancel or a failure to an operator.
	Reason string
	// Permanent marks a failure that a retry cannot fix.
	Permanent bool
	// Doubtful, Transient and Unanswered are true if the cause was marked by the
	// function of the same name.
	Doubtful, Transient, Unanswered bool
	// ReadOnly is true if a destination's call was a lookup, which changed
	// nothing outside. If the engine made such a call before it was the message's
	// turn, it repeats the call.
	ReadOnly bool
	// Taken is true if the partner has accepted the message, or may have, although
	// the result is a failure. An example is a reply that cannot be used. The
	// engine then sends no earlier message after this one.
	Taken bool
	// Until is when a delayed message returns. For a cancel, it is the earliest
	// time of the next try, or zero.
	Until time.Time
	// Postponed marks a cancel that comes from [Postpone].
	Postponed bool
}

// Pass sends the message on to the next device.
func Pass() Result { return Result{Outcome: Passed} }

// Filter drops the message on purpose. It reaches no later device.
func Filter(reason string) Result { return Result{Outcome: Filtered, Reason: reason} }

// Cancel means "not now", as in an outage. The message keeps its position in
// the queue and is retried without limit.
func Cancel(cause error) Result { return CancelUntil(cause, time.Time{}) }

// CancelUntil is [Cancel] for a partner that has said when to retry. The engine
// waits at least its own backoff, and at most an hour.
func CancelUntil(cause error, until time.Time) Result {
	return Result{
		Outcome:    Cancelled,
		Reason:     describe(cause),
		Until:      until,
		Unanswered: marksOf(cause)&unanswered != 0,
	}
}

// Postpone leaves a message for the next batch. A [KeyKeeper] returns it for
// the rest of a batch when the earlier messages have used all the memory of one
// call, or after a doubtful failure. It does not count as a fault of the
// device.
func Postpone() Result {
	return Result{Outcome: Cancelled, Reason: "it was left for the next batch", Postponed: true}
}

// Fail errors the message after the device's retry policy is used up. A cause
// that is marked with [Permanent] errors it at once. A cause that is marked
// with [Doubtful] errors it only after the partner is known to work.
func Fail(cause error) Result {
	marks := marksOf(cause)
	if marks&permanent != 0 {
		return Result{Outcome: Failed, Reason: describe(cause), Permanent: true}
	}
	return Result{
		Outcome:    Failed,
		Reason:     describe(cause),
		Doubtful:   marks&doubtful != 0,
		Transient:  marks&transient != 0,
		Unanswered: marks&unanswered != 0,
	}
}

// Delay makes the message wait until the given time. Later messages may
// overtake it. It then returns to the same device with [Message.Woken] set.
func Delay(until time.Time) Result { return Result{Outcome: Delayed, Until: until} }

func describe(cause error) string {
	if cause == nil {
		return "the device gave no reason"
	}
	return cause.Error()
}
