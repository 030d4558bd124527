// Package queue is the queue device: it stores what arrives, and hands it to
// the devices of its stage in order.
//
// Any node may take messages in ([Queue.Emit]). One node at a time dispatches
// ([Queue.Dispatch]): a feeder keeps a window of the next messages in memory,
// and lanes take them from it, run them and settle them.
package queue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/repository"
)

// Options are what a queue is made of.
type Options struct {
	ID       repository.QueueID
	Settings config.Queue
	Stage    *stage.Stage
	DB       *repository.DB
	// EarlierKeys has the [Queue.KeyOrigin] of the queue before this one in its channel.
	EarlierKeys string
	// Remember is how long a source's message id marks a redelivery.
	Remember time.Duration
	// Server is the line at the server's quota.
	Server *Line
	// Budget is the node's memory for bodies.
	Budget *budget.Budget
	// Before is the version of the queue that a reload replaces, or nil. Its counts and its line carry on.
	Before *Queue
	// Trouble hears of each failed use of the database, and nil when one works again.
	Trouble func(error)
	// Overruled hears the ID of the device at which an operator has errored or skipped a waiting message.
	Overruled func(device string)
	Log       *slog.Logger
	Totals    *Totals
}

func (o Options) quota() repository.Quota {
	return repository.Quota{Messages: o.Settings.Quota.Messages, Bytes: int64(o.Settings.Quota.Bytes)}
}

// A Queue is one queue device on one node.
type Queue struct {
	Options
	// Callers is the account of the bodies that the API receives for the queue.
	Callers *budget.Account

	targets   atomic.Pointer[map[string]Target]
	rule      repository.OrderRule
	timetable *timetable
	pacer     pacer
	line      *Line
	slots     slots
	stalls    *stalls
	meter     *meter
	// changed tells [Queue.Pull] that the dispatcher or its control is another.
	changed chan struct{}
	intake  sharer[*delivery]
	// storing counts the commits that may have outlived their callers.
	storing    sync.WaitGroup
	endStoring context.CancelFunc
	dispatcher atomic.Pointer[dispatcher]
	// claimsExact says that none of the queue's dedup keys is left in masked form.
	claimsExact atomic.Bool
	// pulling is held while a source runs that may run only on the owner.
	pulling sync.Mutex
	// heir is the version that has replaced this one.
	heir atomic.Pointer[Queue]
}

// New returns a queue that takes messages in, and waits to be dispatched.
func New(o Options) (*Queue, error) {
	timetable, err := newTimetable(o.Settings)
	if err != nil {
		return nil, err
	}
	// A commit serves several callers, so no one caller's context may end it.
	ctx, cancel := context.WithCancel(context.Background())
	q := &Queue{
		Options: o, timetable: timetable, line: NewLine(o.DB, o.ID, o.quota()), changed: make(chan struct{}, 1),
		slots: slots{free: o.Settings.Concurrency, inUse: map[string]bool{}}, endStoring: cancel, Callers: o.Budget.Intake.Account(),
	}
	q.meter, q.stalls = &meter{totals: o.Totals}, new(stalls)
	if o.Before != nil {
		q.meter, q.stalls, q.line, q.Before = o.Before.meter, o.Before.stalls, o.Before.line, nil
	}
	q.rule = repository.RuleOf(q.KeyOrigin(), q.strict())
	q.intake.commit = func(all []*delivery) { q.commit(ctx, all) }
	q.Stage.Store = q.storeFetched
	q.Stage.Cyclic = func(to string) bool { return q.Targets()[to].Cyclic }
	return q, nil
}

// Address is the queue's name among all channels: channel/queue.
func (q *Queue) Address() string { return q.Stage.Channel + "/" + q.Stage.Queue }

// Quota returns the cap on what may wait in the queue.
func (q *Queue) Quota() repository.Quota { return q.line.quota() }

// Dispatched reports whether this node is the queue's owner.
func (q *Queue) Dispatched() bool { return q.dispatcher.Load() != nil }

// strict reports whether the settings have all messages keep one order, whatever their keys.
func (q *Queue) strict() bool { return q.Settings.Concurrency == 1 }

// Close ends the commits that their callers have given up on. No emit may
// begin once it is called.
func (q *Queue) Close() {
	q.endStoring()
	q.storing.Wait()
}

// Hint tells the queue that the database may hold something new for it.
func (q *Queue) Hint() {
	if d := q.dispatcher.Load(); d != nil {
		d.update(func() { d.window.behind = true })
	}
	if heir := q.heir.Load(); heir != nil {
		heir.Hint()
	}
}

// Bequeath names the version that replaces q, which then hears of what is still stored through q.
// From now on its quota applies, also to the senders that are waiting for room.
func (q *Queue) Bequeath(heir *Queue) {
	q.heir.Store(heir)
	q.line.limit.Store(new(heir.quota()))
}

// Notice tells the queue of a revision. If this node dispatches the queue, it
// starts no further message until it has read what changed.
func (q *Queue) Notice(revision int64) {
	if d := q.dispatcher.Load(); d != nil {
		d.update(func() { d.announced = max(d.announced, revision) })
	}
}

// databaseWait is the wait after the nth failed use of the database in a row.
func databaseWait(n int) time.Duration {
	return backoff.Policy{Initial: 50 * time.Millisecond, Max: 2 * time.Second}.Wait(n)
}
