package sqs

import (
	"context"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

// maxWaitingBatches is how many batches may wait for a bucket. At this limit
// the listener stops polling.
const maxWaitingBatches = 100

// A bucketRetrier retries messages whose S3 bucket cannot be read, while the
// listener continues with other messages. It keeps them hidden, because
// releasing them would count toward the redrive limit. Meanwhile SQS delivers
// no later message of their FIFO groups. It has one goroutine for each batch,
// which ends at the latest when the listener stops.
type bucketRetrier struct {
	*listener
	emit    devices.Emit
	slots   chan struct{}
	running sync.WaitGroup
}

// add takes over a batch of undecided messages. It blocks until a slot is free.
// A stop frees all slots.
func (r *bucketRetrier) add(ctx context.Context, b *receivedBatch) {
	workCtx := devices.Grace(ctx)
	r.health.recordBucketWait(b, b.bucketErr)
	b.renew(workCtx, r.health, b.messages)
	b.renewDuring(workCtx, r.health, func() { r.slots <- struct{}{} })
	r.running.Go(func() {
		rest := r.retry(ctx, b, 1)
		for tries := 2; len(rest.messages) > 0; tries++ {
			r.health.recordBucketWait(b, rest.bucketErr)
			rest = r.retry(ctx, rest, tries)
		}
		r.health.recordBucketWait(b, nil)
		<-r.slots
	})
}

// retry waits, emits the batch again, and returns the messages that are still
// not stored. It releases them instead at a stop, or when SQS cannot hide them
// any longer.
func (r *bucketRetrier) retry(ctx context.Context, b *receivedBatch, tries int) (rest *receivedBatch) {
	workCtx := devices.Grace(ctx)
	b.bucketErr = nil
	b.renew(workCtx, r.health, b.messages)
	b.renewDuring(workCtx, r.health, func() {
		if !backoff.Sleep(ctx, failureBackoff(tries)) {
			return
		}
		emitCtx, cancel := withDelayedCancel(workCtx, ctx, stopEmitTimeout)
		defer cancel()
		_ = r.intake.emitUndecided(emitCtx, b, r.emit) // what the channel cannot take now stays undecided
	})
	b.resetWaitingForBucket()
	rest = new(receivedBatch)
	if ctx.Err() == nil && time.Since(b.receivedAt) < maxHiddenTime {
		rest = b.splitOff(undecided)
	}
	r.intake.renewer.add(b)
	if len(b.messages) > 0 {
		r.deleteOrRelease(workCtx, b)
	}
	return rest
}
