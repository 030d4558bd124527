package sqs

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxScaledReceivers is the most receivers that a listener starts by itself.
	maxScaledReceivers = 16
	// maxScaledBytes limits the messages that those receivers have between them. The
	// node's memory budget cannot do that, because a size is known only after the receive.
	maxScaledBytes = 10 * devices.MB
	// minBacklogWait is how long messages must have waited in SQS to count as a backlog.
	minBacklogWait = 100 * time.Millisecond
	// fastStore is the longest store that counts as keeping up. It is less than the time to
	// the first renewal of the shortest visibility time-out.
	fastStore = 250 * time.Millisecond
	// warmUpCycles is how many cycles in a row must find a backlog before a second receiver
	// starts. A short burst then costs no further receives. After a failure it is coolDownCycles.
	warmUpCycles   = 5
	coolDownCycles = 100
	// minBaseline keeps small variations in a very short cycle from counting as a slowdown.
	minBaseline = 5 * time.Millisecond
)

// A cycle describes one receive and the storing of its messages.
type cycle struct {
	// requested and received count messages, and size is their total size.
	requested, received int
	size                devices.Size
	// waited is how long the oldest message had been in SQS.
	waited time.Duration
	// duration is the time of the whole cycle.
	duration time.Duration
	// slowStore is true if the channel needed more than [fastStore].
	slowStore bool
	// refused is true if some of the messages were not stored.
	refused bool
	// failed is true if a call to SQS failed.
	failed bool
}

// foundBacklog reports whether more messages probably wait. It does not require a
// full receive, because SQS can return fewer messages than it has.
func (c cycle) foundBacklog() bool {
	return 2*c.received > c.requested && c.waited >= minBacklogWait && !c.refused
}

// A scaler decides how many receivers a listener runs. It does no I/O and reads no clock.
//
// It first measures the cycle of a single receiver, as a baseline. Then each cycle that
// finds a backlog adds a receiver, which doubles their number in one round trip. If
// receivers only wait for each other, as before a synchronous queue or on one FIFO group,
// their cycles get longer. The scaler adds none above twice the baseline, and removes one
// above three times the baseline.
type scaler struct {
	// limit is the number of receivers that should run.
	limit int
	// warmUp is how many more cycles a single receiver must run.
	warmUp int
	// baseline is the shortest cycle of the warm-up, or zero before the first.
	baseline time.Duration
}

func newScaler() *scaler { return &scaler{limit: 1, warmUp: warmUpCycles} }

// observe updates the limit after a cycle. running is the current number of receivers.
func (s *scaler) observe(c cycle, running int) {
	isFull := c.received == c.requested && !c.refused
	switch {
	case c.failed:
		s.reset(coolDownCycles)
	case c.received == 0 || c.slowStore:
		s.reset(warmUpCycles)
	case s.limit == 1:
		s.observeWarmUp(c, running)
	case c.duration > 3*s.baseline:
		s.setLimit(s.limit-1, c)
	case c.foundBacklog() && c.duration <= 2*s.baseline:
		s.setLimit(s.limit+1, c)
	case isFull || c.foundBacklog():
		s.setLimit(s.limit, c)
	default:
		s.setLimit(s.limit-1, c)
	}
}

func (s *scaler) observeWarmUp(c cycle, running int) {
	if !c.foundBacklog() || running > 1 {
		s.reset(warmUpCycles)
		return
	}
	if s.baseline == 0 || c.duration < s.baseline {
		s.baseline = max(c.duration, minBaseline)
	}
	s.warmUp--
	if s.warmUp == 0 {
		s.setLimit(2, c)
	}
}

// setLimit sets the limit, or a lower one if receives of c's size would take too much memory.
func (s *scaler) setLimit(limit int, c cycle) {
	fitting := int(maxScaledBytes / max(c.size, 1))
	s.limit = min(limit, fitting, maxScaledReceivers)
	if s.limit <= 1 {
		s.reset(warmUpCycles)
	}
}

// reset returns to one receiver for at least the given number of cycles.
func (s *scaler) reset(cycles int) {
	s.limit = 1
	s.warmUp = max(s.warmUp, cycles)
	s.baseline = 0
}
