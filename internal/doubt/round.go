package doubt

import "time"

const (
	// restFactor times as long as its probes took passes after a round, and at least restPerProbe for each.
	restFactor   = 100
	restPerProbe = time.Second
	// maxOwnDelay is the most that counts of the engine's own delay before a probe.
	// Otherwise one slow commit would block the queue for minutes.
	maxOwnDelay = 100 * time.Millisecond
	// staleAfter is how soon after a failure a probe must start.
	staleAfter = 2 * time.Second
)

// A Round sends the messages behind a suspect, one at a time, until one passes
// or it has used its reach. One goroutine uses it.
type Round struct {
	partner *Partner
	// passes is the partner's count when the round began.
	passes        uint64
	reach, probes int
	// failedAt is the time of the last failure, and excused how much of the time since then a throttle has taken.
	failedAt time.Time
	excused  time.Duration
	// exposure is the time in which the end of an outage would have errored a good message.
	exposure time.Duration
}

// BeginRound returns a round for a message that has just failed, or nil if none is due.
// otherTraffic says that messages may pass beside this one, and so they get a first chance to.
func (p *Partner) BeginRound(r *Record, otherTraffic bool, now time.Time) *Round {
	if !r.IsSuspect() || r.MayHaveArrived() || otherTraffic && r.Unproven == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inRound || p.answersOwed > 0 || now.Before(p.roundAt) || !p.passSentAt.Before(r.SuspectSince) {
		return nil
	}
	p.inRound = true
	return &Round{partner: p, passes: p.passes, reach: p.reach + 1, failedAt: r.At}
}

// GoesOn reports whether another probe may be sent now.
func (r *Round) GoesOn(now time.Time) bool {
	p := r.partner
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.passes == r.passes && r.probes < r.reach && now.Sub(r.failedAt)-r.excused < staleAfter
}

// MayOvertakeNext reports whether the round could go past its next probe, which should then use its attempts first.
func (r *Round) MayOvertakeNext() bool { return r.probes+1 < r.reach }

// Throttled notes a wait that the queue's settings demand between two messages.
func (r *Round) Throttled(wait time.Duration) { r.excused += wait }

// ProbeFailed notes that a probe has failed as the suspect did.
func (r *Round) ProbeFailed(sentAt, failedAt time.Time) {
	ownDelay := sentAt.Sub(r.failedAt) - r.excused
	r.probes++
	r.exposure += min(ownDelay, maxOwnDelay) + r.excused + failedAt.Sub(sentAt)
	r.failedAt, r.excused = failedAt, 0
}

// End sets the time and the reach of the next round.
func (r *Round) End(now time.Time) {
	p := r.partner
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inRound = false
	if p.passes != r.passes {
		return
	}
	p.roundAt = now.Add(max(restFactor*r.exposure, time.Duration(r.probes)*restPerProbe))
	if r.probes == r.reach {
		p.reach = 2*r.reach - 1
	}
}
