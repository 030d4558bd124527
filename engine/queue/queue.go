package queue

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

// Options are the settings and dependencies of a queue.
type Options struct {
	ID       record.QueueID
	Settings config.Queue
	Stage    *stage.Stage
	DB       *repository.DB
	// PreviousKeyOrigin is the [Queue.KeyOrigin] of the queue before this one in its channel.
	PreviousKeyOrigin string
	// SourceIDRetention is how long a source id is kept to detect redeliveries.
	SourceIDRetention time.Duration
	// ServerQuotaWaiters is the list in which senders wait for room under the server's quota.
	ServerQuotaWaiters *WaitList
	// Budget is the node's memory for bodies.
	Budget *budget.Budget
	// Previous is the version of the queue that a reload replaces, or nil. The new version keeps its counts and its wait list.
	Previous *Queue
	// SetDatabaseHealth is called with the error of each failed use of the database, and with nil after a success.
	SetDatabaseHealth func(error)
	// OnOverride is called with the ID of the device at which an operator has errored or skipped a waiting message.
	OnOverride func(device string)
	Log        *slog.Logger
	Totals     *Totals
}

func (o Options) configuredQuota() record.Quota {
	return record.Quota{Messages: o.Settings.Quota.Messages, Bytes: int64(o.Settings.Quota.Bytes)}
}

// A Queue is one queue device on one node.
type Queue struct {
	Options
	// APIMemory is the account of the bodies that the API receives for the queue.
	APIMemory *budget.Account

	// rule identifies the queue's order_by and concurrency.
	rule      record.OrderRule
	targets   atomic.Pointer[map[string]Target]
	timetable *timetable
	throttle  throttle

	intake      intake
	writer      *writer
	synchronous *synchronous
	ownerSource ownerSource
	// dispatcher is set while this node owns the queue.
	dispatcher atomic.Pointer[dispatcher]

	// All versions of a queue share these three, so that a reload does not reset them.
	quotaWaiters *WaitList
	stalls       *stalls
	meter        *meter
	// next is the version that has replaced this one.
	next atomic.Pointer[Queue]
}

// New returns a queue that takes messages in, and waits to be dispatched.
func New(o Options) (*Queue, error) {
	timetable, err := newTimetable(o.Settings)
	if err != nil {
		return nil, err
	}
	q := &Queue{Options: o, APIMemory: o.Budget.Intake.Account(), timetable: timetable}
	if previous := o.Previous; previous != nil {
		q.quotaWaiters = previous.quotaWaiters
		q.stalls = previous.stalls
		q.meter = previous.meter
		q.Previous = nil
	} else {
		q.quotaWaiters = NewWaitList(o.DB, o.ID, o.configuredQuota())
		q.stalls = new(stalls)
		q.meter = &meter{totals: o.Totals}
	}
	q.rule = record.RuleOf(q.KeyOrigin(), q.strict())
	q.intake = intake{Options: &q.Options, queue: q}
	q.writer = newWriter(q)
	q.synchronous = newSynchronous(q)
	q.ownerSource.queue = q
	q.ownerSource.changed = make(chan struct{}, 1)
	q.Stage.Store = q.storeFetched
	q.Stage.Cyclic = func(to string) bool { return q.Targets()[to].Cyclic }
	return q, nil
}

func (q *Queue) isSynchronous() bool { return q.Settings.Mode == config.Synchronous }

// Address is the queue's name among all channels: channel/queue.
func (q *Queue) Address() string { return q.Stage.Channel + "/" + q.Stage.Queue }

// Quota returns the limit on the messages that may wait in the queue.
func (q *Queue) Quota() record.Quota { return q.quotaWaiters.quota() }

// Dispatched reports whether this node is the queue's owner.
func (q *Queue) Dispatched() bool { return q.dispatcher.Load() != nil }

// strict reports whether the settings require strict order: one order for all messages, whatever their keys.
func (q *Queue) strict() bool { return q.Settings.Concurrency == 1 }

// Close cancels the commits that their callers no longer wait for, and waits until they have ended.
// Emit must not be called afterwards.
func (q *Queue) Close() { q.writer.close() }

// NotifyNewMessages tells the queue that the database may have new messages for it.
func (q *Queue) NotifyNewMessages() {
	if d := q.dispatcher.Load(); d != nil {
		d.update(func() { d.window.mayHaveMore = true })
	}
	if next := q.next.Load(); next != nil {
		next.NotifyNewMessages()
	}
}

// ReplaceWith sets the version that replaces q. That version is told of messages that are still stored through q.
// Its quota applies from now on, also to the senders that are waiting for room.
func (q *Queue) ReplaceWith(next *Queue) {
	q.next.Store(next)
	q.quotaWaiters.limit.Store(new(next.configuredQuota()))
}

// NoteRevision tells the queue that its control state has reached a revision. If this node
// dispatches the queue, it starts no more messages until it has read that revision.
func (q *Queue) NoteRevision(revision int64) {
	if d := q.dispatcher.Load(); d != nil {
		d.update(func() { d.latestRevision = max(d.latestRevision, revision) })
	}
}

// retry is [repository.Retry], and reports each failure as the queue's.
func (q *Queue) retry(ctx context.Context, use func() error) error {
	return repository.Retry(ctx, q.recordDatabaseError, use)
}
