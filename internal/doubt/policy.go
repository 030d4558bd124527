package doubt

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// A Mode is what a device's place does with a doubtful failure.
type Mode int

const (
	// Waiting keeps the message until there is evidence.
	Waiting Mode = iota
	// Returning is for a message that is not stored. It fails as after any other
	// failure, and goes back to its source. No answer counts as an outage.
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
	// transientAttempts is how often a transient failure is tried without a policy.
	transientAttempts = 3
	// longestAskedWait bounds what a partner can ask for, since nothing of the key moves meanwhile.
	longestAskedWait = time.Hour
	// A suspect waits up to a tenth of the time that it has been failing, and at most longestSuspectWait.
	suspectWaitDivisor = 10
	longestSuspectWait = time.Minute
)

var (
	outageBackoff     = backoff.Policy{Initial: 200 * time.Millisecond, Max: 10 * time.Second}
	defaultBackoff    = backoff.Policy{Initial: 500 * time.Millisecond, Max: 10 * time.Second}
	unansweredBackoff = backoff.Policy{Initial: time.Second, Max: 5 * time.Minute}
)

// Counts is a message's state at a device.
type Counts struct {
	// Failures counts those that were not doubtful, and Cancels the cancels in a row.
	Failures, Cancels int32
	Record
}

// A Failure is one try that was cancelled or failed.
type Failure struct {
	devices.Result
	At time.Time
	// Evidence is what [Partner.Evidence] gave before the try.
	Evidence time.Time
	// RecoveredAt is when the partner last came back from an outage.
	RecoveredAt time.Time
	// Excused says that the node cut the try short, so the message is not given up.
	Excused bool
	// Jitter is a random number from 0 to 1.
	Jitter float64
}

// A Verdict is what becomes of a message after a [Failure].
type Verdict int

const (
	// Retry has the message use its next attempt.
	Retry Verdict = iota
	// Wait keeps the message until the partner is back, or there is evidence.
	Wait
	// Fail errors a message that was refused, or has used its attempts.
	Fail
	// Proven errors a suspect, since the partner has been shown to work.
	Proven
	// GiveUp errors a message that has been failing for the policy's GiveUpAfter.
	GiveUp
)

// Errors reports whether the verdict errors the message.
func (v Verdict) Errors() bool { return v >= Fail }

// Decide adds a failure to a message's counts. It returns the verdict and, unless that errors the message, the time of the next try.
func (p Policy) Decide(c *Counts, f Failure) (Verdict, time.Time) {
	if f.Outcome == devices.Failed && f.Unanswered && p.Mode == Returning {
		f.Outcome = devices.Cancelled
	}
	if c.Since.IsZero() && !f.Excused {
		c.Since = f.At
	}
	c.At = f.At
	c.Doubtful = f.Outcome == devices.Failed && f.Doubtful
	if f.Unanswered {
		c.Unanswered++
	}

	verdict, wait := p.judge(c, f)
	if verdict.Errors() {
		return verdict, time.Time{}
	}
	wait = backoff.Jitter(wait, f.Jitter)
	if f.Until.After(f.At) {
		wait = max(wait, min(f.Until.Sub(f.At), longestAskedWait))
	}
	if p.Mode == Rehearsing && verdict == Retry {
		return verdict, f.At
	}
	if p.GiveUpAfter > 0 && !f.Excused {
		left := p.GiveUpAfter - f.At.Sub(c.Since)
		if left <= 0 {
			return GiveUp, time.Time{}
		}
		wait = min(wait, left)
	}
	return verdict, f.At.Add(wait)
}

func (p Policy) judge(c *Counts, f Failure) (Verdict, time.Duration) {
	if f.Outcome == devices.Cancelled {
		c.Cancels++
		c.SuspectSince = time.Time{}
		if f.Unanswered && !f.Excused {
			return Wait, unansweredBackoff.Step(c.Unanswered)
		}
		return Wait, outageBackoff.Step(int(c.Cancels))
	}
	c.Cancels = 0
	if f.Permanent {
		return Fail, 0
	}
	if f.Doubtful {
		return p.judgeDoubtful(c, f)
	}
	c.Failures++
	if int(c.Failures) < p.attempts(f.Result) {
		return Retry, p.retryWait(int(c.Failures))
	}
	return Fail, 0
}

func (p Policy) judgeDoubtful(c *Counts, f Failure) (Verdict, time.Duration) {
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
	longest := min(f.At.Sub(c.Since)/suspectWaitDivisor, longestSuspectWait)
	policy := backoff.Policy{Initial: defaultBackoff.Initial, Max: max(defaultBackoff.Max, longest)}
	return policy.Step(c.Unproven + 1)
}

// ProbeRepeats reports whether a probe that has just failed is sent again at once. It may be
// overtaken next, and should then have had its attempts, or as many as a transient failure gets.
func (p Policy) ProbeRepeats(r *Record, last devices.Result) bool {
	return r.Doubtful && !r.MayHaveArrived() && r.Doubts < min(p.attempts(last), transientAttempts)
}
