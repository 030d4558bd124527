package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A message's outcome and its successors are stored in one commit, so a full target rejects both.
// The lane then stores the message as queued just before its hand-over. That saves
// its progress, so no send is repeated. Then the lane either waits for room and
// completes the hand-over, or leaves the message for a later attempt.

const (
	// roomCheckInterval is how often a lane that waits for room checks whether it must stop waiting.
	roomCheckInterval = 500 * time.Millisecond
	// firstRoomWait and longestRoomWait bound the wait before the next attempt of a message whose target was full.
	firstRoomWait   = 100 * time.Millisecond
	longestRoomWait = 3 * time.Second
)

func fullReason(q *Queue) string { return "the queue " + q.Address() + " is full" }

// A deferral is a result whose hand-over has to wait.
type deferral struct {
	*result
	// beforeHandover is stored instead, for the time being. It leaves the message queued just before its hand-over.
	beforeHandover *result
}

// deferFor defers the results that hand over to a full queue, and the later ones that must not overtake them.
func (l *lane) deferFor(full record.QueueID, results []*result, deferred map[*result]deferral) {
	deferredKeys := map[string]bool{}
	deferredTargets := map[record.QueueID]bool{}
	for _, r := range results {
		if r.successors == nil {
			continue
		}
		_, isDeferred := deferred[r]
		fullTarget := r.successors.find(func(id record.QueueID) bool { return id == full })
		sharesTarget := r.successors.find(func(id record.QueueID) bool { return deferredTargets[id] }) != nil
		switch {
		case isDeferred:
		case fullTarget != nil:
			deferred[r] = deferral{result: r, beforeHandover: l.resultBeforeHandover(r, fullReason(fullTarget))}
		case deferredKeys[r.Ref.Key], r.item.strict && sharesTarget:
			deferred[r] = deferral{result: r, beforeHandover: l.resultBeforeHandover(r, "")}
		default:
			continue
		}
		if r.Ref.Key != "" {
			deferredKeys[r.Ref.Key] = true
		}
		for target := range r.successors {
			deferredTargets[target.ID] = true
		}
	}
}

// resultBeforeHandover returns a result that leaves the message queued just before its hand-over.
// If there is a reason, the message also waits before its next attempt.
func (l *lane) resultBeforeHandover(r *result, reason string) *result {
	attempt := r.attempt.BeforeHandover(reason)
	if reason != "" {
		attempt.Cancels = r.item.row.Cancels + 1
		policy := backoff.Policy{Initial: firstRoomWait, Max: longestRoomWait}
		attempt.DueAt = time.Now().Add(policy.Wait(int(attempt.Cancels)))
	}
	return &result{Settlement: messages.Settlement{Ref: r.Ref, Progress: l.queue.progress(r.item, attempt), Probe: r.Probe}}
}

// handOverDeferred stores the deferred results in order, as their targets get room.
// Once the lane stops waiting, it replaces each of the remaining ones with its [deferral.beforeHandover].
func (l *lane) handOverDeferred(results []*result, deferred map[*result]deferral) error {
	if len(deferred) == 0 {
		return nil
	}
	// After a branch, other messages may go to queues that have room. Keep half of the lanes free for those.
	hasBranch := slices.ContainsFunc(l.Stage.Devices, func(d stage.Device) bool { return d.Branch != nil })
	othersCanRun := hasBranch && !results[0].item.strict
	othersWaiting := l.waitingLanes.Add(1) - 1
	defer l.waitingLanes.Add(-1)
	waits := !othersCanRun || int(othersWaiting) < l.Settings.Concurrency/2

	began := time.Now()
	for _, r := range results {
		waiting, isDeferred := deferred[r]
		if !isDeferred {
			continue
		}
		if waits {
			err := l.handOverWhenRoom(began, waiting, othersCanRun)
			if err != nil && !errors.Is(err, devices.ErrFull) {
				return err
			}
			waits = err == nil
		}
		if !waits {
			*r = *waiting.beforeHandover
		}
	}
	return nil
}

// handOverWhenRoom stores a deferred result once its targets have room. It returns [devices.ErrFull]
// if the lane stops waiting first. If othersCanRun, it waits for only one roomCheckInterval.
func (l *lane) handOverWhenRoom(began time.Time, waiting deferral, othersCanRun bool) error {
	endWait := activity.MarkWaiting(l.settleCtx, roomInNextQueue)
	defer endWait()
	ctx, stopWaiting := context.WithCancel(l.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer stopWaiting()
		for backoff.Sleep(ctx, roomCheckInterval) {
			if othersCanRun || l.mustStopWaiting(waiting.beforeHandover) {
				return
			}
		}
	})
	defer watcher.Wait()
	defer stopWaiting()

	waiting.Ref.Version++ // storing beforeHandover has raised it
	return waiting.successors.whenRoom(ctx, began, func() error {
		return l.settle(l.settleCtx, []*result{waiting.result}, separateCommit)
	})
}

// mustStopWaiting reports whether a lane that waits for room must release its message. It must if the
// message has expired, other lanes need its memory, the queue is paused, or an operator has a command for it.
func (l *lane) mustStopWaiting(beforeHandover *result) bool {
	expiry := l.queue.expiry(&beforeHandover.Progress)
	if !expiry.IsZero() && time.Now().After(expiry) {
		return true
	}
	large := devices.Size(beforeHandover.Ref.Size)+budget.UsageOf(l.settleCtx).Kept() > budget.SmallOutput
	if large && l.Budget.LanesAreWaiting() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.control.Paused || slices.Contains(l.control.Commands, beforeHandover.Ref.ID)
}
