package doubt

import (
	"sync"
	"time"
)

const (
	// downAfter is how many failures in a row show that a partner is down. Earlier passes then prove nothing.
	downAfter = 32
	// While it is down, retries start retryGap apart, or closer if they would take above longestCycle in all.
	retryGap     = 50 * time.Millisecond
	longestCycle = 5 * time.Minute
	// steadyAfter is how many answers in a row show that a partner answers again.
	// A probe without an answer errors the messages before it, so none is sent until then.
	steadyAfter = 16
)

// A Partner is what is known of one device's partner. The zero value is ready, for concurrent use.
type Partner struct {
	mu sync.Mutex
	// passSentAt is the latest time at which a message was sent that then passed.
	passSentAt time.Time
	passes     uint64
	// recoveredAt is when a suspect passed that had waited through an outage.
	recoveredAt time.Time
	// failures counts the tries since the last pass, and newcomers those that were a message's first.
	failures, newcomers int
	// answersOwed is how many more failures must be answered before a round begins, since one was not.
	answersOwed int

	// reach is how many messages the next round may go past, less one. It starts no earlier than roundAt.
	reach   int
	roundAt time.Time
	inRound bool
}

// Evidence returns the latest time at which a message was sent that has passed. It is read before a suspect's try.
func (p *Partner) Evidence() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.passSentAt
}

// Passed notes that the partner has taken a message. r is the message's record, or nil.
func (p *Partner) Passed(r *Record, sentAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.passes++
	p.failures, p.newcomers, p.answersOwed = 0, 0, 0
	p.reach, p.roundAt = 0, time.Time{}
	if sentAt.After(p.passSentAt) {
		p.passSentAt = sentAt
	}
	if r != nil && r.Unproven > 0 && r.SuspectSince.After(p.recoveredAt) {
		p.recoveredAt = sentAt
	}
}

// Failed notes an outage or a doubtful failure, and completes f with what is known of the partner.
// r is the message's record from before the try, or nil.
func (p *Partner) Failed(r *Record, f *Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures >= downAfter {
		f.Evidence = time.Time{}
		p.passSentAt = time.Time{}
	}
	f.RecoveredAt = p.recoveredAt
	p.failures++
	p.answersOwed = max(0, p.answersOwed-1)
	if f.Unanswered {
		p.answersOwed = steadyAfter
	}
	if r == nil {
		p.newcomers++
	}
}

// RetryGap returns the least time between two retries. It is 0 unless the partner is down.
func (p *Partner) RetryGap() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures < downAfter {
		return 0
	}
	return min(retryGap, longestCycle/time.Duration(p.newcomers+1))
}
