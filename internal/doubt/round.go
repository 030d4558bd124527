package doubt

import "time"

const (
	// The pause after a round is pauseFactor times as long as its probes took, and at least pausePerProbe for each probe.
	pauseFactor   = 100
	pausePerProbe = time.Second
	// maxOwnDelay limits how much of the engine's own delay before a probe counts toward the pause.
	// Otherwise one slow commit would block the queue for minutes.
	maxOwnDelay = 100 * time.Millisecond
	// staleAfter is how soon after a failure the next probe must start.
	staleAfter = 2 * time.Second
)

// A Round sends the messages behind a suspect as probes, one at a time, until one passes
// or it has sent its maximum. It is not safe for concurrent use.
type Round struct {
	partner *Partner
	// passes is the partner's count of passes when the round began.
	passes    uint64
	maxProbes int
	probes    int
	// failedAt is the time of the last failure.
	failedAt time.Time
	// throttled is how much of the time since failedAt was spent waiting for the throttle.
	throttled time.Duration
	// timeAtRisk is the total time in which the end of an outage would have errored a good message.
	timeAtRisk time.Duration
}

// BeginRound returns a round for a message that has just failed, or nil if no round is due.
// otherTraffic says that messages of other keys may pass. They get one chance to provide evidence first.
func (p *Partner) BeginRound(r *Record, otherTraffic bool, now time.Time) *Round {
	if !r.IsSuspect() || r.MayHaveArrived() {
		return nil
	}
	if otherTraffic && r.Unproven == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	hasEvidence := !p.passSentAt.Before(r.SuspectSince)
	if hasEvidence || p.inRound || p.answersNeeded > 0 || now.Before(p.nextRoundAt) {
		return nil
	}
	p.inRound = true
	return &Round{partner: p, passes: p.passes, maxProbes: p.extraProbes + 1, failedAt: r.At}
}

// CanContinue reports whether another probe may be sent now.
func (r *Round) CanContinue(now time.Time) bool {
	p := r.partner
	p.mu.Lock()
	defer p.mu.Unlock()
	nothingPassed := p.passes == r.passes
	sinceFailure := now.Sub(r.failedAt) - r.throttled
	return nothingPassed && r.probes < r.maxProbes && sinceFailure < staleAfter
}

// MayOvertakeNext reports whether another probe could follow the next one, and so overtake it.
// In that case the next probe should use its attempts first.
func (r *Round) MayOvertakeNext() bool { return r.probes+1 < r.maxProbes }

// Throttled records a wait between two messages that the queue's throttle required.
func (r *Round) Throttled(wait time.Duration) { r.throttled += wait }

// ProbeFailed records that a probe has failed in the same way as the suspect.
func (r *Round) ProbeFailed(sentAt, failedAt time.Time) {
	ownDelay := sentAt.Sub(r.failedAt) - r.throttled
	r.probes++
	r.timeAtRisk += min(ownDelay, maxOwnDelay) + r.throttled + failedAt.Sub(sentAt)
	r.failedAt = failedAt
	r.throttled = 0
}

// End sets the earliest start of the next round. If this round sent all
// the probes that it was allowed, the next may send twice as many.
func (r *Round) End(now time.Time) {
	p := r.partner
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inRound = false
	if p.passes != r.passes {
		return
	}
	p.nextRoundAt = now.Add(max(pauseFactor*r.timeAtRisk, time.Duration(r.probes)*pausePerProbe))
	if r.probes == r.maxProbes {
		p.extraProbes = 2*r.maxProbes - 1
	}
}
