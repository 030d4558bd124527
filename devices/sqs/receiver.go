package sqs

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
)

const (
	// settingsTTL is how long the queue's settings are cached.
	settingsTTL = 5 * time.Minute
	// stopEmitTimeout is how long emit may continue after ctx ends. Then the
	// messages are released.
	stopEmitTimeout = 2 * time.Second
	// minEmptyPoll is the shortest time between two empty polls. It prevents a
	// busy loop if the server ignores the wait.
	minEmptyPoll = 100 * time.Millisecond
)

// A receiver is one of sqs-listen's loops: it receives messages, stores them in
// the channel, and then deletes or releases them. Several receivers still keep
// the order of a FIFO group, because SQS gives a group to one receive at a time.
//
// To release a message is to make it visible in SQS again. To keep it hidden, or
// to renew it, is to extend its visibility time-out.
type receiver struct {
	*listener
	emit devices.Emit
	// idleSlot has capacity 1 and is shared by all receivers. While the queue is
	// empty or failing, only the receiver that has the slot polls.
	idleSlot chan struct{}
	retrier  *bucketRetrier

	visibility time.Duration
	settings   queueSettings
	settingsAt time.Time
	// receiveAttemptID is SQS's ReceiveRequestAttemptId. A retry of a failed
	// receive uses the same value.
	receiveAttemptID string
	deleting         sync.WaitGroup
	// lastStoreFast is true if the channel stored the last batch within
	// [fastStore].
	lastStoreFast atomic.Bool
	// emitAbandoned is set once the end of ctx has interrupted the retries of an emit.
	// Messages that were received later are then released without an emit.
	emitAbandoned bool
}

// run returns when ctx has ended and all received messages are stored or released.
// It passes each batch to a [storeBuffer], which calls [receiver.store].
func (r *receiver) run(ctx context.Context) {
	defer r.deleting.Wait()
	buffer := &storeBuffer{receiver: r, inbox: make(chan bufferedReceive, maxBufferedReceives-1)}
	var storing sync.WaitGroup
	storing.Go(func() { buffer.storeAll(ctx) })
	defer storing.Wait()
	defer close(buffer.inbox)

	messages := r.waitForMessages(ctx)
	for len(messages) > 0 {
		buffer.submit(ctx, messages)
		if ctx.Err() != nil {
			return
		}
		// The error can be ignored here. If it lasts, waitForMessages reports it.
		messages, _ = r.poll(ctx, r.config.Wait)
		if len(messages) == 0 {
			backoff.Sleep(ctx, r.config.PollInterval)
			messages = r.waitForMessages(ctx)
		}
	}
}

// waitForMessages takes the idle slot, and polls until there are messages. It
// returns nil if ctx ends first.
func (r *receiver) waitForMessages(ctx context.Context) []types.Message {
	select {
	case r.idleSlot <- struct{}{}:
		defer func() { <-r.idleSlot }()
	case <-ctx.Done():
		return nil
	}
	var (
		failures int    // failed polls in a row
		emitted  string // the last error that pass_errors emitted
		pause    time.Duration
	)
	for backoff.Sleep(ctx, pause) {
		start := time.Now()
		wait := r.config.Wait
		if failures > 0 {
			wait = minWait // a short poll shows recovery quickly, even on an empty queue
		}
		messages, err := r.poll(ctx, wait)
		switch {
		case len(messages) > 0:
			return messages
		case err == nil:
			failures = 0
			emitted = ""
			pause = max(r.config.PollInterval, minEmptyPoll-time.Since(start))
		case ctx.Err() == nil:
			// A single dropped connection or throttled call does not make the device
			// unhealthy.
			failures++
			if failures > 1 || !hasClass(err, temporary) {
				r.health.recordPoll(err)
			}
			if err.Error() != emitted {
				accepted := r.intake.emitError(ctx, r.emit, err)
				if accepted {
					emitted = err.Error()
				}
			}
			pause = failureBackoff(failures)
		}
	}
	return nil
}

// poll makes one receive. The end of ctx does not interrupt it, because SQS
// could still assign messages to the abandoned request and hide them.
func (r *receiver) poll(ctx context.Context, wait time.Duration) ([]types.Message, error) {
	count := r.config.MaxMessages
	mayBlockGroup := r.intake.mayBlockGroup(r.client)
	needsSettings := r.config.Visibility == 0 || mayBlockGroup
	if needsSettings && time.Since(r.settingsAt) > settingsTTL {
		settings, err := r.client.settings(ctx)
		if err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		r.settings = settings
		r.settingsAt = time.Now()
	}
	r.visibility = cmp.Or(r.config.Visibility, r.settings.visibility, fallbackVisibility)
	if mayBlockGroup && r.settings.mayHaveDLQ {
		// Receive one at a time, so that a rejected message does not take the rest
		// of its group to the dead-letter queue.
		count = 1
	}
	if r.receiveAttemptID == "" {
		r.receiveAttemptID = rand.Text()
	}
	// The request always sets the visibility time-out. Renewals are then on time
	// even if the queue's own time-out has just changed.
	request := receiveRequest{count: count, wait: wait, visibility: r.visibility, receiveAttemptID: r.receiveAttemptID}
	// Grace returns a context that outlasts ctx, until the shutdown deadline.
	messages, err := r.client.receive(devices.Grace(ctx), request)
	if err == nil {
		r.receiveAttemptID = ""
		r.health.recordPoll(nil)
	}
	return messages, err
}

// store emits messages into the channel while it keeps them hidden, and then
// deletes or releases them.
func (r *receiver) store(ctx context.Context, messages []types.Message, visibility time.Duration) {
	workCtx := devices.Grace(ctx) // it outlasts ctx, until the shutdown deadline
	b := newReceivedBatch(r.client, messages, visibility)
	b.renewDuring(workCtx, r.health, func() {
		began := time.Now()
		r.emitWithRetry(ctx, b)
		r.lastStoreFast.Store(time.Since(began) < fastStore)
		// At most one batch is being deleted at a time.
		r.deleting.Wait()
	})
	waiting := b.splitWaitingForBucket()
	r.intake.renewer.add(b) // does nothing unless messages stay in SQS for sqs-delete
	if r.client.fifo {
		// SQS gives no more messages of these groups until the delete, so do it
		// before the next receive.
		r.deleteOrRelease(workCtx, b)
	} else {
		r.deleting.Go(func() { r.deleteOrRelease(workCtx, b) })
	}
	if waiting != nil {
		r.retrier.add(ctx, waiting)
	}
}

// emitWithRetry emits the batch until no message is undecided or ctx ends. It
// does not release what the channel cannot take now, because each new receive
// would count toward the redrive limit.
func (r *receiver) emitWithRetry(ctx context.Context, b *receivedBatch) {
	// emitCtx ends stopEmitTimeout after ctx, or when the shutdown deadline passes.
	emitCtx, cancel := withDelayedCancel(devices.Grace(ctx), ctx, stopEmitTimeout)
	defer cancel()
	retry := backoff.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second}
	for tries := 1; !r.emitAbandoned; tries++ {
		if err := r.intake.emitUndecided(emitCtx, b, r.emit); err == nil {
			return
		}
		if !backoff.Sleep(ctx, retry.Wait(tries)) {
			r.emitAbandoned = true
		}
	}
}

// deleteOrRelease deletes the messages that are marked for deletion, and releases the
// ones that the channel did not take.
func (l *listener) deleteOrRelease(ctx context.Context, b *receivedBatch) {
	deleteErrs := b.deleteMarked(ctx)
	releaseErrs := l.client.changeVisibility(ctx, b.releaseChanges(l.config.FailureVisibility))
	if ctx.Err() == nil {
		l.health.recordReceiptErrors(slices.Concat(deleteErrs, releaseErrs), b.visibility)
	}
}
