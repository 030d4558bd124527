package engine

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

var errQueueMoving = errors.New("the queue is moving to another node")

// A leaseRun is the goroutine that dispatches one queue under one lease.
type leaseRun struct {
	queue *Queue
	// epoch is the number of the lease, which rises with each new lease of the queue. It is 0 once the run has been revoked.
	epoch int64
	// drain stops the run from starting more messages, and interrupt cancels those in flight.
	drain     context.CancelFunc
	interrupt context.CancelCauseFunc
	// done is closed when the goroutine has finished.
	done chan struct{}
}

// startDispatcher starts the run for a lease that this node has just taken. The run drains
// when ctx ends, when a reload retires the channel, or when [leaseManager.rebalance] tells it to.
func (m *leaseManager) startDispatcher(ctx context.Context, q *Queue, lease repository.Lease) {
	e := m.engine
	lifecycle := &q.Channel.lifecycle
	if !lifecycle.enter() {
		return // a reload has just replaced the queue, and has requested another heartbeat
	}
	workCtx, interrupt := context.WithCancelCause(lifecycle.workCtx)
	ctx, drain := context.WithCancel(ctx)
	run := &leaseRun{queue: q, epoch: lease.Epoch, drain: drain, interrupt: interrupt, done: make(chan struct{})}
	m.runs[lease.Queue] = run

	m.dispatchers.Go(func() {
		defer wake.Signal(e.heartbeatNow) // so that the lease is released or renewed at once
		defer close(run.done)
		defer lifecycle.leave()
		defer interrupt(nil)
		defer drain()

		stopWatching := context.AfterFunc(lifecycle.activeCtx, drain)
		defer stopWatching()
		// Interrupt the running messages if the drain takes too long. A shutdown or a reload does this after StopTimeout,
		// with its own error. Wait one second longer, so that the history shows that error and not errQueueMoving.
		stopTimer := afterGracePeriod(ctx, e.options.StopTimeout+time.Second, func() { interrupt(errQueueMoving) })
		defer stopTimer()

		defer q.forgetFaults()
		// After an upgrade, wait until the queue's old waiting messages have been checked for secrets.
		scanned := e.secretScan.Await(ctx, e.secretScanScope, e.database.Report)
		if !scanned {
			return
		}
		// If a change in the order of devices puts stored messages at risk, this stops the channel.
		safe := q.checkEditIsSafe(ctx, lease)
		if safe {
			q.Dispatch(ctx, workCtx, lease)
		}
	})
}

func (r *leaseRun) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// revoke interrupts a run whose lease is lost. A second call does nothing.
func (r *leaseRun) revoke() {
	if r.epoch == 0 {
		return
	}
	r.queue.Log.Warn("this node has lost the queue, to another node or by a failover of the database", "event", "queue.lost")
	r.interrupt(repository.ErrNotOwner)
	r.epoch = 0
}

// afterGracePeriod calls f when grace has passed since ctx ended, unless stop is called first.
func afterGracePeriod(ctx context.Context, grace time.Duration, f func()) (stop func()) {
	pending, cancel := context.WithCancel(context.Background())
	stopWatching := context.AfterFunc(ctx, func() {
		if backoff.Sleep(pending, grace) {
			f()
		}
	})
	return func() {
		stopWatching()
		cancel()
	}
}
