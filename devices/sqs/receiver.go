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
	*receiverPool
	// idle is true unless the queue is known to have messages.
	idle       bool
	settings   queueSettings
	settingsAt time.Time
	// deletes passes a stored batch to the goroutine that deletes it. deleting
	// counts that batch until it is done.
	deletes  chan *receivedBatch
	deleting sync.WaitGroup
	// lastStoreFast is true if the channel stored the last batch within
	// [fastStore].
	lastStoreFast atomic.Bool
	// emitAbandoned is set once the end of ctx has interrupted the retries of an emit.
	// Messages that were received later are then released without an emit.
	emitAbandoned bool
}

// A pollResult is one receive and its messages.
type pollResult struct {
	request  receiveRequest
	began    time.Time
	messages []types.Message
}

// run returns when ctx has ended or the pool needs fewer receivers, and all
// received messages are stored or released.
func (r *receiver) run(ctx context.Context) {
	// One goroutine makes all deletes. A new one for each batch would spend much
	// of its time growing its stack for the SDK.
	r.deletes = make(chan *receivedBatch, 1)
	var deleter sync.WaitGroup
	deleter.Go(func() {
		for b := range r.deletes {
			r.finish(devices.Grace(ctx), b)
			r.deleting.Done()
		}
	})
	defer deleter.Wait()
	defer close(r.deletes)

	var buffer *storeBuffer
	if r.usesStoreBuffer() {
		buffer = startStoreBuffer(ctx, r)
		defer buffer.close()
	}

	for ctx.Err() == nil {
		got, err := r.next(ctx)
		c := cycle{requested: got.request.count, received: len(got.messages), failed: err != nil}
		switch {
		case c.received == 0:
		case buffer != nil:
			buffer.submit(ctx, got.messages, got.request.visibility)
		default:
			c.size = totalSize(got.messages)
			c.waited = longestWait(got.messages)
			c.refused = !r.store(ctx, got.messages, got.request.visibility)
			c.slowStore = !r.lastStoreFast.Load()
			c.duration = time.Since(got.began)
		}
		keepRunning := r.rescale(ctx, r, c)
		if !keepRunning {
			return
		}
		r.idle = c.received == 0
		if r.idle {
			backoff.Sleep(ctx, r.config.PollInterval)
		}
	}
}

// next returns the next receive. Its error need not be reported: if it lasts,
// waitForMessages reports it.
func (r *receiver) next(ctx context.Context) (pollResult, error) {
	if r.idle {
		return r.waitForMessages(ctx), nil
	}
	return r.poll(ctx, r.config.Wait)
}

// waitForMessages takes the idle slot, and polls until there are messages. It
// returns none if ctx ends first.
func (r *receiver) waitForMessages(ctx context.Context) pollResult {
	select {
	case r.idleSlot <- struct{}{}:
		defer func() { <-r.idleSlot }()
	case <-ctx.Done():
		return pollResult{}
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
		got, err := r.poll(ctx, wait)
		switch {
		case len(got.messages) > 0:
			return got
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
	return pollResult{}
}

// poll makes one receive. The end of ctx does not interrupt it, because SQS
// could still assign messages to the abandoned request and hide them.
func (r *receiver) poll(ctx context.Context, wait time.Duration) (pollResult, error) {
	count := r.config.MaxMessages
	mayBlockGroup := r.intake.mayBlockGroup(r.client)
	needsSettings := r.config.Visibility == 0 || mayBlockGroup
	if needsSettings && time.Since(r.settingsAt) > settingsTTL {
		settings, err := r.client.settings(ctx)
		if err != nil {
			return pollResult{}, err
		}
		r.settings = settings
		r.settingsAt = time.Now()
	}
	visibility := cmp.Or(r.config.Visibility, r.settings.visibility, fallbackVisibility)
	if mayBlockGroup && r.settings.mayHaveDLQ {
		// Receive one at a time, so that a rejected message does not take the rest
		// of its group to the dead-letter queue.
		count = 1
	}
	r.polling.RLock()
	defer r.polling.RUnlock()
	if err := ctx.Err(); err != nil {
		return pollResult{}, err
	}
	// The request always sets the visibility time-out. Renewals are then on time
	// even if the queue's own time-out has just changed.
	request := receiveRequest{count: count, wait: wait, visibility: visibility, receiveAttemptID: r.attemptID()}
	began := time.Now()
	// Grace returns a context that outlasts ctx, until the shutdown deadline.
	messages, err := r.client.receive(devices.Grace(ctx), request)
	if err != nil {
		// This cannot block: there are never more ids than concurrent receives.
		r.failedAttemptIDs <- request.receiveAttemptID
		return pollResult{}, err
	}
	r.health.recordPoll(nil)
	return pollResult{request, began, messages}, nil
}

// attemptID returns the id of a failed receive, or else a new one.
func (r *receiver) attemptID() string {
	select {
	case id := <-r.failedAttemptIDs:
		return id
	default:
		return rand.Text()
	}
}

// store emits messages into the channel while it keeps them hidden, and then
// deletes or releases them. It reports whether the channel took all of them.
func (r *receiver) store(ctx context.Context, messages []types.Message, visibility time.Duration) (tookAll bool) {
	workCtx := devices.Grace(ctx) // it outlasts ctx, until the shutdown deadline
	b := newReceivedBatch(r.client, messages, visibility)
	b.renewDuring(workCtx, r.health, func() {
		began := time.Now()
		r.emitWithRetry(ctx, b)
		r.lastStoreFast.Store(time.Since(began) < fastStore)
		// At most one batch is being deleted at a time.
		r.deleting.Wait()
	})
	tookAll = b.allStored()
	waiting := b.splitWaitingForBucket()
	r.intake.renewer.add(b) // does nothing unless messages stay in SQS for sqs-delete
	if r.client.fifo {
		// SQS gives no more messages of these groups until the delete, so do it
		// before the next receive.
		r.finish(workCtx, b)
	} else {
		r.deleting.Add(1)
		r.deletes <- b
	}
	if waiting != nil {
		r.retrier.add(ctx, waiting)
	}
	return tookAll
}

// finish deletes or releases a batch. If that fails, more receives would only
// cause more redeliveries, so it tells the pool.
func (r *receiver) finish(ctx context.Context, b *receivedBatch) {
	succeeded := r.deleteOrRelease(ctx, b)
	if !succeeded {
		r.recordFailure()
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
// ones that the channel did not take. It reports whether that succeeded.
func (l *listener) deleteOrRelease(ctx context.Context, b *receivedBatch) bool {
	if slices.Contains(b.statuses, undecided) {
		l.awaitPolls(ctx, b)
	}
	deleteErrs := b.deleteMarked(ctx)
	releaseErrs := l.client.changeVisibility(ctx, b.releaseChanges(l.config.FailureVisibility))
	errs := slices.Concat(deleteErrs, releaseErrs)
	if ctx.Err() == nil {
		l.health.recordReceiptErrors(errs, b.visibility)
	}
	return firstFault(errs) == nil
}

// awaitPolls keeps a batch hidden until the listener has no receive open. At a
// stop, an open receive would take the messages that were just released, and
// that would count toward the redrive limit.
func (l *listener) awaitPolls(ctx context.Context, b *receivedBatch) {
	noneOpen := l.polling.TryLock()
	if !noneOpen {
		b.renew(ctx, l.health, b.messages)
		b.renewDuring(ctx, l.health, l.polling.Lock)
	}
	l.polling.Unlock()
}
