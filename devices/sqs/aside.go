package sqs

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// maxSetAside is how many receives may have messages that wait for a bucket. The listener then stops polling.
const maxSetAside = 100

// A setAside keeps the messages whose S3 bucket cannot be read hidden, and tries them
// again, while the listener goes on. Given back, they would reach the redrive limit.
// SQS holds back the rest of their FIFO groups. It has a goroutine for each hold, until the listener stops.
type setAside struct {
	*listener
	emit    devices.Emit
	slots   chan struct{}
	running sync.WaitGroup
}

// add takes over a hold of undecided messages. It returns once there is room for it, which a stop makes.
func (s *setAside) add(ctx context.Context, h *hold) {
	grace := devices.Grace(ctx)
	s.health.waitsForBucket(h, h.bucketErr)
	h.renew(grace, s.health, h.messages)
	h.renewDuring(grace, s.health, func() { s.slots <- struct{}{} })
	s.running.Go(func() {
		rest := s.retry(ctx, h, 1)
		for tries := 2; len(rest.messages) > 0; tries++ {
			s.health.waitsForBucket(h, rest.bucketErr)
			rest = s.retry(ctx, rest, tries)
		}
		s.health.waitsForBucket(h, nil)
		<-s.slots
	})
}

// retry offers a hold's messages again after a wait, and returns those that still wait.
// At a stop, or when SQS hides them no longer, it gives them back.
func (s *setAside) retry(ctx context.Context, h *hold, tries int) (rest *hold) {
	grace := devices.Grace(ctx)
	h.bucketErr = nil
	h.renew(grace, s.health, h.messages)
	h.renewDuring(grace, s.health, func() {
		if !backoff.Sleep(ctx, faultWait(tries)) {
			return
		}
		offering, cancel := linger(grace, ctx, emitAtStop)
		defer cancel()
		_ = s.intake.offer(offering, h, s.emit) // what the channel cannot take now stays undecided
	})
	h.reopen()
	rest = new(hold)
	if ctx.Err() == nil && time.Since(h.since) < maxHold {
		rest = h.splitOff(undecided)
	}
	s.intake.keeper.add(h)
	if len(h.messages) > 0 {
		s.settle(grace, h)
	}
	return rest
}
