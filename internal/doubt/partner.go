package doubt

import (
	"sync"
	"time"
)

const (
	// downAfter is how many failures in a row show that a partner is down. Earlier passes are then no evidence.
	downAfter = 32
	// While the partner is down, retries start retryGap apart. The gap is shorter if
	// retrying every waiting message once would take longer than maxRetryCycle.
	retryGap      = 50 * time.Millisecond
	maxRetryCycle = 5 * time.Minute
	// answersToRecover is how many answers in a row show that a partner answers again. No probe is sent
	// until then, because a probe that gets no answer errors the messages before it.
	answersToRecover = 16
)

// A Partner is what is known about one device's partner. The zero value is ready to use,
// and is safe for concurrent use.
type Partner struct {
	mu sync.Mutex
	// passSentAt is the latest send time among the messages that passed.
	passSentAt time.Time
	passes     uint64
	// recoveredAt is when a suspect that had waited through an outage passed.
	recoveredAt time.Time
	// failures counts the failed attempts since the last pass.
	failures int
	// firstFailures counts those that were a message's first failure.
	firstFailures int
	// answersNeeded is how many more failures must come with an answer before a round may begin.
	answersNeeded int

	// extraProbes is how many probes the next round may send after its first.
	extraProbes int
	// nextRoundAt is the earliest start of the next round.
	nextRoundAt time.Time
	inRound     bool
}

// Evidence returns the latest send time among the messages that passed.
// The caller reads it before an attempt, for [Failure.Evidence].
func (p *Partner) Evidence() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.passSentAt
}

// RecordSuccess records that the partner has accepted a message. r is the message's record, or nil.
func (p *Partner) RecordSuccess(r *Record, sentAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passes++
	p.failures = 0
	p.firstFailures = 0
	p.answersNeeded = 0
	p.extraProbes = 0
	p.nextRoundAt = time.Time{}
	if sentAt.After(p.passSentAt) {
		p.passSentAt = sentAt
	}
	if r != nil && r.Unproven > 0 && r.SuspectSince.After(p.recoveredAt) {
		p.recoveredAt = sentAt
	}
}

// RecordFailure records an outage or a doubtful failure, and updates f with what is known about the partner.
// r is the message's record from before the attempt, or nil.
func (p *Partner) RecordFailure(r *Record, f *Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures >= downAfter {
		f.Evidence = time.Time{}
		p.passSentAt = time.Time{}
	}
	f.RecoveredAt = p.recoveredAt
	p.failures++
	p.answersNeeded = max(0, p.answersNeeded-1)
	if f.Unanswered {
		p.answersNeeded = answersToRecover
	}
	if r == nil {
		p.firstFailures++
	}
}

// RetryGap returns the least time between two retries. It is 0 unless the partner is down.
func (p *Partner) RetryGap() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures < downAfter {
		return 0
	}
	return min(retryGap, maxRetryCycle/time.Duration(p.firstFailures+1))
}
