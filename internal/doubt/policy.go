package doubt

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// A Mode says how a doubtful failure is handled. It depends on where the device runs.
type Mode int

const (
	// Waiting keeps the message until there is evidence.
	Waiting Mode = iota
	// Returning is for a message that is not stored. A doubtful failure is treated like any other
	// failure, and goes back to the source. An attempt that gets no answer counts as an outage.
	Returning
	// Rehearsing assumes that the partner works, and never waits for a retry.
	Rehearsing
)

// A Policy is a device's retry settings.
type Policy struct {
	Mode Mode
	// Attempts is 0 if the device has no retry settings.
	Attempts    int
	Backoff     backoff.Policy
	GiveUpAfter time.Duration
}

const (
	// transientAttempts is the number of attempts for a transient failure if the device has no retry settings.
	transientAttempts = 3
	// maxRequestedWait limits the wait that a partner can ask for, because the message's key is blocked meanwhile.
	maxRequestedWait = time.Hour
	// A suspect waits up to a tenth of the time that it has been failing, and at most maxSuspectWait.
	suspectWaitDivisor = 10
	maxSuspectWait     = time.Minute
)

var (
	outageBackoff     = backoff.Policy{Initial: 200 * time.Millisecond, Max: 10 * time.Second}
	defaultBackoff    = backoff.Policy{Initial: 500 * time.Millisecond, Max: 10 * time.Second}
	unansweredBackoff = backoff.Policy{Initial: time.Second, Max: 5 * time.Minute}
)

// Counts is a message's state at a device.
type Counts struct {
	// Failures counts the failures that were not doubtful, and Cancels counts the cancels in a row.
	Failures, Cancels int32
	Record
}

// A Failure is one attempt that was cancelled or failed.
type Failure struct {
	devices.Result
	At time.Time
	// Evidence is what [Partner.Evidence] returned before the attempt.
	Evidence time.Time
	// RecoveredAt is when the partner last came back from an outage.
	RecoveredAt time.Time
	// NodeFault is set if the node caused the failure. GiveUpAfter then does not apply.
	NodeFault bool
	// Jitter is a random number from 0 to 1.
	Jitter float64
}

// A Decision is what happens to a message after a [Failure].
type Decision int

const (
	// Retry tries the message again with its next attempt.
	Retry Decision = iota
	// Wait keeps the message until the partner is back, or there is evidence.
	Wait
	// Fail errors a message that was refused, or has used its attempts.
	Fail
	// Proven errors a suspect, since the partner has been shown to work.
	Proven
	// GiveUp errors a message that has been failing for the policy's GiveUpAfter.
	GiveUp
)

// IsError reports whether the decision errors the message.
func (v Decision) IsError() bool { return v >= Fail }

// Decide adds a failure to a message's counts. It returns the decision and, unless
// the decision errors the message, the time of the next attempt.
func (p Policy) Decide(c *Counts, f Failure) (Decision, time.Time) {
	if f.Outcome == devices.Failed && f.Unanswered && p.Mode == Returning {
		f.Outcome = devices.Cancelled
	}
	if c.Since.IsZero() && !f.NodeFault {
		c.Since = f.At
	}
	c.At = f.At
	c.Doubtful = f.Outcome == devices.Failed && f.Doubtful
	if f.Unanswered {
		c.Unanswered++
	}

	decision, wait := p.classify(c, f)
	if decision.IsError() {
		return decision, time.Time{}
	}
	wait = backoff.Jitter(wait, f.Jitter)
	if f.Until.After(f.At) {
		wait = max(wait, min(f.Until.Sub(f.At), maxRequestedWait))
	}
	if p.Mode == Rehearsing && decision == Retry {
		return decision, f.At
	}
	if p.GiveUpAfter > 0 && !f.NodeFault {
		left := p.GiveUpAfter - f.At.Sub(c.Since)
		if left <= 0 {
			return GiveUp, time.Time{}
		}
		wait = min(wait, left)
	}
	return decision, f.At.Add(wait)
}

func (p Policy) classify(c *Counts, f Failure) (Decision, time.Duration) {
	if f.Outcome == devices.Cancelled {
		c.Cancels++
		c.SuspectSince = time.Time{}
		if f.Unanswered && !f.NodeFault {
			return Wait, unansweredBackoff.Step(c.Unanswered)
		}
		return Wait, outageBackoff.Step(int(c.Cancels))
	}
	c.Cancels = 0
	if f.Permanent {
		return Fail, 0
	}
	if f.Doubtful {
		return p.classifyDoubtful(c, f)
	}
	c.Failures++
	if int(c.Failures) < p.attempts(f.Result) {
		return Retry, p.retryWait(int(c.Failures))
	}
	return Fail, 0
}

func (p Policy) classifyDoubtful(c *Counts, f Failure) (Decision, time.Duration) {
	c.Doubts++
	switch {
	case c.Doubts < p.attempts(f.Result) && p.Attempts == 0 && f.Unanswered:
		return Retry, unansweredBackoff.Step(c.Unanswered)
	case c.Doubts < p.attempts(f.Result):
		return Retry, p.retryWait(c.Doubts)
	case p.Mode != Waiting:
		return Fail, 0
	case c.SuspectSince.IsZero(), c.SuspectSince.Before(f.RecoveredAt):
		// Failures in an outage that has ended say nothing about the message.
		c.SuspectSince = f.At
		c.Unproven = 0
	case !f.Evidence.Before(c.SuspectSince):
		return Proven, 0
	default:
		c.Unproven++
	}
	return Wait, suspectWait(c, f)
}

func (p Policy) attempts(r devices.Result) int {
	switch {
	case p.Attempts > 0:
		return p.Attempts
	case r.Doubtful && p.Mode == Returning:
		return 1 // the source has retries of its own
	case r.Transient:
		return transientAttempts
	}
	return 1
}

func (p Policy) retryWait(failures int) time.Duration {
	if p.Attempts > 0 {
		return p.Backoff.Step(failures)
	}
	return defaultBackoff.Step(failures)
}

func suspectWait(c *Counts, f Failure) time.Duration {
	if f.Unanswered {
		return unansweredBackoff.Step(c.Unanswered)
	}
	longest := min(f.At.Sub(c.Since)/suspectWaitDivisor, maxSuspectWait)
	policy := backoff.Policy{Initial: defaultBackoff.Initial, Max: max(defaultBackoff.Max, longest)}
	return policy.Step(c.Unproven + 1)
}

// ShouldRepeatProbe reports whether a probe that has just failed is sent again at once. The next
// probe may overtake it and so error it. Before that it should have had its attempts, up to
// the number that a transient failure gets.
func (p Policy) ShouldRepeatProbe(r *Record, last devices.Result) bool {
	return r.Doubtful && !r.MayHaveArrived() && r.Doubts < min(p.attempts(last), transientAttempts)
}
