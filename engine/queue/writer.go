package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A writer stores a queue's new items, within the quotas. Concurrent callers share commits.
type writer struct {
	*Options
	queue   *Queue
	commits groupCommit[*storeRequest]
	// running counts the commits under way, which may outlive their callers. cancel ends them, through ctx.
	running sync.WaitGroup
	ctx     context.Context
	cancel  context.CancelFunc
	// Database schema 7 stored dedup keys with secrets masked. dedupKeysMigrated
	// is true when the queue has none of those left. See masked_keys.go.
	dedupKeysMigrated atomic.Bool
}

// A storeRequest is one caller's part of a commit.
type storeRequest struct {
	groups []group
	err    error
}

func newWriter(q *Queue) *writer {
	// A commit serves several callers, so no one caller's context may end it.
	ctx, cancel := context.WithCancel(context.Background())
	w := &writer{Options: &q.Options, queue: q, ctx: ctx, cancel: cancel}
	w.commits.commit = func(requests []*storeRequest) { w.commit(ctx, requests) }
	return w
}

// close ends the commits that their callers have given up on.
func (w *writer) close() {
	w.cancel()
	w.running.Wait()
}

// storeAll stores the groups in order, up to the first that it cannot, and returns how many it has stored.
func (w *writer) storeAll(ctx context.Context, from Caller, began time.Time, groups []group) (storedCount int, err error) {
	for storedCount < len(groups) && err == nil {
		var n int
		n, err = w.storeWithinQuota(ctx, from, began, oneCommit(groups[storedCount:]))
		storedCount += n
	}
	return storedCount, err
}

// oneCommit returns as many of the first groups as fit in one commit, and at least one.
func oneCommit(groups []group) []group {
	size := 0
	for n, g := range groups {
		size += g.size()
		if n > 0 && size > maxCommitBytes {
			return groups[:n]
		}
	}
	return groups
}

// storeWithinQuota stores the groups, and returns how many it has stored.
// If a quota is full, it waits only if from.CanWait is set.
func (w *writer) storeWithinQuota(ctx context.Context, from Caller, began time.Time, groups []group) (storedCount int, err error) {
	// A new caller must wait behind those that already wait for room.
	switch {
	case !w.ServerQuotaWaiters.empty():
		err = repository.FullError{Queue: record.AllQueues}
	case !w.queue.quotaWaiters.empty():
		err = repository.FullError{Queue: w.ID}
	default:
		err = w.store(ctx, groups, sharedCommit)
		if repository.IsFull(err) && !from.CanWait {
			// Any caller's messages can make a shared commit too large, so try these alone.
			err = w.store(ctx, groups, separateCommit)
		}
	}
	switch {
	case err == nil:
		return len(groups), nil
	case repository.IsFull(err) && from.CanWait:
		return w.waitForRoom(ctx, began, groups, err)
	}
	return 0, w.queue.explainFull(err)
}

// waitForRoom stores the groups as room appears. It waits in the list of the quota that last rejected them.
//
// There are two wait lists: one for this queue's quota, and one for the quota of all queues. The caller is in only
// one of them at a time. Hand-overs to this queue also wait in the queue's list. A caller that waits for the quota
// of all queues must not block them, because messages must move on before that quota has room.
func (w *writer) waitForRoom(ctx context.Context, began time.Time, groups []group, fullErr error) (storedCount int, err error) {
	sizes := make([]record.Backlog, len(groups))
	for i, g := range groups {
		sizes[i] = g.backlog()
	}
	storeNext := func(n int) error {
		for _, list := range []*WaitList{w.queue.quotaWaiters, w.ServerQuotaWaiters} {
			if list.hasEarlier(began) {
				return repository.FullError{Queue: list.scope}
			}
		}
		err := w.store(ctx, groups[storedCount:storedCount+n], separateCommit)
		if err == nil {
			storedCount += n
		}
		return err
	}

	list := w.waitListOf(fullErr)
	waiter := list.join(began)
	defer func() { list.leave(waiter) }()
	for storedCount < len(groups) && err == nil {
		err = waiter.await(ctx)
		if err == nil {
			err = list.whenRoom(ctx, sizes[storedCount:], storeNext)
		}
		if repository.IsFull(err) {
			// Join the next list before leaving this one, so that no later caller gets in between.
			nextList := w.waitListOf(err)
			nextWaiter := nextList.join(began)
			list.leave(waiter)
			list = nextList
			waiter = nextWaiter
			err = nil
		}
	}
	return storedCount, err
}

// waitListOf returns the list of the quota that rejected a commit.
func (w *writer) waitListOf(fullErr error) *WaitList {
	if errors.Is(fullErr, repository.FullError{Queue: record.AllQueues}) {
		return w.ServerQuotaWaiters
	}
	return w.queue.quotaWaiters
}

// store returns when the groups are durable, a quota rejects them, or ctx has ended.
// In the last case a commit that is under way may still store them.
func (w *writer) store(ctx context.Context, groups []group, mode commitMode) error {
	items := slices.Concat(groups...)
	var unconfirmed error
	// Retry calls markMaybeStored before it repeats a failed commit, because that commit may have succeeded.
	// markMaybeStored ignores the error, which [writer.commit] has already reported.
	markMaybeStored := func(error) {
		for _, it := range items {
			it.row.MaybeStored = true
		}
	}
	err := repository.Retry(ctx, markMaybeStored, func() error {
		request := &storeRequest{groups: groups}
		var isDone bool
		if mode == sharedCommit && w.commits.tryBegin() {
			isDone = w.commitDirectly(ctx, request)
		} else {
			isDone = w.commitInBackground(ctx, request, mode, items.size())
		}
		if !isDone {
			unconfirmed = fmt.Errorf("the database has not confirmed the message: %w", context.Cause(ctx))
			return unconfirmed
		}
		return request.err
	})
	return cmp.Or(unconfirmed, err)
}

// abandonAfter is how long a direct commit goes on after its caller's context has ended.
// A commit that is cancelled costs its connection, and most end well within this time.
const abandonAfter = 200 * time.Millisecond

var errAbandoned = errors.New("the caller has left")

// commitDirectly commits one request on the caller's goroutine, which saves a tenth of the time of a small commit.
// It follows [groupCommit.tryBegin], and reports whether the request has its result.
func (w *writer) commitDirectly(callerCtx context.Context, request *storeRequest) bool {
	defer w.commits.end()
	ctx, cancel := context.WithCancelCause(w.ctx)
	defer cancel(nil)
	stop := context.AfterFunc(callerCtx, func() {
		backoff.Sleep(ctx, abandonAfter)
		cancel(errAbandoned)
	})
	defer stop()
	w.commit(ctx, []*storeRequest{request})
	return request.err == nil || !errors.Is(context.Cause(ctx), errAbandoned)
}

// commitInBackground waits for the request's commit until ctx ends, and reports whether the request has its result.
func (w *writer) commitInBackground(ctx context.Context, request *storeRequest, mode commitMode, size int) bool {
	done := make(chan struct{})
	w.running.Go(func() {
		defer close(done)
		if mode == sharedCommit {
			w.commits.do(request, size)
		} else {
			w.commit(w.ctx, []*storeRequest{request})
		}
	})
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// commit stores the requests in one transaction, and gives each the result.
func (w *writer) commit(ctx context.Context, requests []*storeRequest) {
	var groups []group
	for _, request := range requests {
		groups = append(groups, request.groups...)
	}
	err := w.insert(ctx, groups)
	for errors.Is(err, repository.ErrRaced) {
		err = w.insert(ctx, groups) // another commit has just claimed one of the dedup keys
	}
	if err == nil {
		w.SetDatabaseHealth(nil)
	} else if !repository.IsFull(err) && !errors.Is(context.Cause(ctx), errAbandoned) {
		w.queue.recordDatabaseError(err)
	}
	for _, request := range requests {
		request.err = err
	}
}

func (w *writer) insert(ctx context.Context, groups []group) error {
	batch, err := w.newInsertBatch(ctx, slices.Concat(groups...))
	if err != nil {
		return err
	}
	// A single group that is larger than a quota could otherwise never be stored.
	allowIfEmpty := len(groups) == 1
	batch.applyQuotas(allowIfEmpty)
	err = messages.Store(ctx, w.DB, &batch.insert)
	batch.finish(err)
	return err
}
