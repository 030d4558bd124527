package queue

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

// The first waiter checks for room every maxQuotaPoll. When this node makes room, it checks after only minQuotaPoll.
const (
	minQuotaPoll = 5 * time.Millisecond
	maxQuotaPoll = 250 * time.Millisecond
)

// A WaitList is where this node's senders wait for room under one quota, in arrival order.
type WaitList struct {
	db    *repository.DB
	scope record.QueueID
	limit atomic.Pointer[record.Quota]
	freed chan struct{}

	mu sync.Mutex
	// waiters is in arrival order, except that the first keeps its position. Only the first may store messages.
	waiters []*quotaWaiter
}

type quotaWaiter struct {
	arrived time.Time
	// first is closed when the waiter becomes the first in its list.
	first chan struct{}
}

// NewWaitList returns the list for a queue's quota. With the scope [record.AllQueues] it is for the server's quota.
func NewWaitList(db *repository.DB, scope record.QueueID, quota record.Quota) *WaitList {
	l := &WaitList{db: db, scope: scope, freed: make(chan struct{}, 1)}
	l.limit.Store(&quota)
	return l
}

func (l *WaitList) quota() record.Quota { return *l.limit.Load() }

// empty reports whether a sender may store at once, without overtaking one that waits.
func (l *WaitList) empty() bool {
	if !l.quota().Applies() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiters) == 0
}

// signalRoom tells the first waiter that there may be room now.
func (l *WaitList) signalRoom() {
	if l.quota().Applies() {
		wake.Signal(l.freed)
	}
}

// hasEarlier reports whether a sender that arrived before the given time is waiting.
// The list is sorted from its second waiter on, so the earliest is one of the first two.
func (l *WaitList) hasEarlier(arrived time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.waiters[:min(2, len(l.waiters))], func(w *quotaWaiter) bool { return w.arrived.Before(arrived) })
}

// wait joins the list, waits until the caller is first, and then calls [WaitList.whenRoom].
func (l *WaitList) wait(ctx context.Context, arrived time.Time, sizes []record.Backlog, send func(n int) error) error {
	waiter := l.join(arrived)
	defer l.leave(waiter)
	if err := waiter.await(ctx); err != nil {
		return err
	}
	return l.whenRoom(ctx, sizes, send)
}

// await returns when the waiter is the first in its list. If ctx ends before, it returns [devices.ErrFull].
func (w *quotaWaiter) await(ctx context.Context) error {
	select {
	case <-w.first:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w yet: %w", devices.ErrFull, context.Cause(ctx))
	}
}

// whenRoom waits until at least the first of the sizes fits the quota, and calls send with the number that fit.
func (l *WaitList) whenRoom(ctx context.Context, sizes []record.Backlog, send func(n int) error) error {
	for {
		// After an error, just try again. The other users of the database report it.
		waiting, err := messages.ReadBacklog(ctx, l.db, l.scope)
		if err == nil {
			if n := fitting(l.quota(), waiting, sizes); n > 0 {
				return send(n)
			}
		}
		if !backoff.Sleep(ctx, minQuotaPoll) {
			return fmt.Errorf("%w yet: %w", devices.ErrFull, context.Cause(ctx))
		}
		select {
		case <-l.freed:
		case <-time.After(maxQuotaPoll):
		case <-ctx.Done():
		}
	}
}

// fitting returns how many of the sizes, from the first on, can be added to what is waiting within the quota.
// If nothing is waiting, the first always fits, because otherwise one above the whole quota could never be stored.
func fitting(quota record.Quota, waiting record.Backlog, sizes []record.Backlog) int {
	for n, size := range sizes {
		alone := n == 0 && waiting.Messages == 0
		waiting = waiting.Plus(size)
		if size.Messages > 0 && !quota.Allows(waiting) {
			if alone {
				return 1
			}
			return n
		}
	}
	return len(sizes)
}

// join adds a waiter by its arrival time, but never before the current first one. The caller must call leave.
func (l *WaitList) join(arrived time.Time) *quotaWaiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiter := &quotaWaiter{arrived: arrived, first: make(chan struct{})}
	index := len(l.waiters)
	for index > 1 && l.waiters[index-1].arrived.After(arrived) {
		index--
	}
	l.waiters = slices.Insert(l.waiters, index, waiter)
	if index == 0 {
		close(waiter.first)
	}
	return waiter
}

func (l *WaitList) leave(waiter *quotaWaiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := slices.Index(l.waiters, waiter)
	l.waiters = slices.Delete(l.waiters, index, index+1)
	if index == 0 && len(l.waiters) > 0 {
		close(l.waiters[0].first)
	}
}
