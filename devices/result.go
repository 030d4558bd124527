package devices

import "time"

// An Outcome is what a device says of a message.
type Outcome string

// The five outcomes.
const (
	Passed    Outcome = "pass"
	Filtered  Outcome = "filter"
	Cancelled Outcome = "cancel"
	Failed    Outcome = "fail"
	Delayed   Outcome = "delay"
)

// A Result is a processor's answer for one message. The zero Result is
// invalid and fails the message, so a forgotten answer is never a delivery.
type Result struct {
	Outcome Outcome
	// Reason explains a filter, a cancel or a failure to an operator.
	Reason string
	// Permanent marks a failure that no retry can mend.
	Permanent bool
	// Doubtful, Transient and Unanswered say that the cause was marked by the function of that name.
	Doubtful, Transient, Unanswered bool
	// ReadOnly says that the call of a destination was a lookup, which changed nothing
	// outside. The engine repeats a lookup that it made ahead of the message's turn.
	ReadOnly bool
	// Taken says that the partner has or may have accepted a message that fails all the
	// same, as when its reply cannot be used. No earlier message is then sent after it.
	Taken bool
	// Until is when a delayed message returns. For a cancel it is the earliest next try, or zero.
	Until time.Time
	// Postponed marks the cancel that [Postpone] gives.
	Postponed bool
}

// Pass sends the message on to the next device.
func Pass() Result { return Result{Outcome: Passed} }

// Filter ends the message's way on purpose.
func Filter(reason string) Result { return Result{Outcome: Filtered, Reason: reason} }

// Cancel says "not now", as in an outage. The message keeps its place and is
// tried again, without limit.
func Cancel(cause error) Result { return CancelUntil(cause, time.Time{}) }

// CancelUntil is [Cancel] for a partner that has said when to come back. The
// engine waits at least its own backoff, and at most an hour.
func CancelUntil(cause error, until time.Time) Result {
	return Result{Outcome: Cancelled, Reason: describe(cause), Until: until, Unanswered: marksOf(cause)&unanswered != 0}
}

// Postpone is a [KeyKeeper]'s result for the rest of a batch, once the earlier
// messages have used the memory that one call may, or one has failed in doubt. It is no fault of the device.
func Postpone() Result {
	return Result{Outcome: Cancelled, Reason: "it was left for the next batch", Postponed: true}
}

// Fail errors the message, once the device's retry policy is spent. A cause
// marked with [Permanent] errors it at once, and one marked with [Doubtful]
// only when the partner is shown to work.
func Fail(cause error) Result {
	marks := marksOf(cause)
	if marks&permanent != 0 {
		return Result{Outcome: Failed, Reason: describe(cause), Permanent: true}
	}
	return Result{
		Outcome: Failed, Reason: describe(cause),
		Doubtful: marks&doubtful != 0, Transient: marks&transient != 0, Unanswered: marks&unanswered != 0,
	}
}

// Delay sets the message aside until the given time, and lets later ones pass
// it. It returns to the same device with [Message.Woken] set.
func Delay(until time.Time) Result { return Result{Outcome: Delayed, Until: until} }

func describe(cause error) string {
	if cause == nil {
		return "the device gave no reason"
	}
	return cause.Error()
}
