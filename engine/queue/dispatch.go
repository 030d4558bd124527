package queue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/messages"
)

const (
	// pageSize is how many messages one read adds to the window. Such a read does not include bodies.
	pageSize = 1000
	// windowSize limits the entries of a window, apart from an allowance for each lane.
	windowSize = 10_000
	// readsPerLane is the least number of bodies for each lane in one read, so that the lanes need not wait for the next.
	readsPerLane = 8
	// maxSleeping is how many keys may wait for a retry in the window, before retries are parked.
	maxSleeping = 4000
	// defaultRunningBytes limits the total size of the messages in a queue's lanes, unless one batch may be larger.
	defaultRunningBytes = 24 << 20
	// SettleTimeout is how long a queue still tries to store results after its devices were interrupted.
	SettleTimeout = 2 * time.Second
)

// A dispatcher is the state that the feeder and the lanes share while this node has the queue's lease.
type dispatcher struct {
	*Options
	queue   *Queue
	lease   repository.Lease
	settler messages.Settler
	commits groupCommit[*settleRequest]
	// overlap is nil if the queue has only one lane.
	overlap *overlap
	// abandon interrupts all work. It is called when the lease is lost.
	abandon context.CancelCauseFunc
	// account is where the lanes reserve memory in the node's budget.
	account *budget.Account
	// laneActivity and feederActivity show what each goroutine is doing, for reports of stalls.
	laneActivity   []*activity.Tracker
	feederActivity activity.Tracker
	// waitingLanes counts the lanes that wait because a target queue is full.
	waitingLanes atomic.Int32
	// recoverProbes lets one lane finish the probes of an earlier owner, while the other lanes wait.
	// probesRecovered says that it succeeded.
	recoverProbes   sync.Once
	probesRecovered bool
	// feederWake wakes the feeder, and prefetch wakes the prefetcher.
	feederWake chan struct{}
	prefetch   chan struct{}

	// mu guards the remaining fields.
	mu       sync.Mutex
	window   *window
	stopping bool

	// control is the control state as last read. See controlIsCurrent.
	control messages.ControlState
	// controlLoaded is true once the control state has been read.
	controlLoaded bool
	// latestRevision is the highest revision of the control state that is known to exist.
	latestRevision int64
	// localRevision rises when this dispatcher makes a change that needs a new read of the control state:
	// it stores a hold, or begins a segment. localRevisionRead is its value when the last successful read began.
	localRevision, localRevisionRead int
	// retryNow lists the messages that an operator has asked to retry, until they are in the window again.
	retryNow []int64

	// delayedDueAt is when the next delayed message is due, or zero.
	delayedDueAt time.Time
	// settledAt is when the queue last settled an attempt.
	settledAt time.Time
	// caughtUp says that the last read reached the end of the queue.
	caughtUp bool
	// batchCount limits the messages in the next batch. It shrinks after a batch that did not fit in memory.
	batchCount int
	// lingerSince is when the next batch began to wait for more messages, or zero.
	lingerSince time.Time
	// startedSincePoll says that a lane has taken a message since the feeder's last poll.
	startedSincePoll bool
	// startedSincePrefetch counts the messages taken since the prefetcher was last woken.
	startedSincePrefetch int

	// idle is where lanes wait for work. alarm wakes one of them at alarmAt, which is zero if no alarm is set.
	idle    sync.Cond
	alarm   *time.Timer
	alarmAt time.Time
}

// Dispatch processes the queue's messages for as long as the lease is valid.
//
// When ctx ends, it starts no more messages, and returns once the running attempts are settled.
// When workCtx ends, it also interrupts their devices, and records where they stopped.
func (q *Queue) Dispatch(ctx, workCtx context.Context, lease repository.Lease) {
	workCtx, abandon := context.WithCancelCause(workCtx)
	defer abandon(nil)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// settleCtx outlasts workCtx by SettleTimeout, so that interrupted attempts are still recorded.
	settleCtx, stopSettling := context.WithCancel(context.WithoutCancel(workCtx))

	d := newDispatcher(settleCtx, q, lease, abandon)
	defer d.close()
	stopWatching := q.stalls.watch(d)
	defer stopWatching()
	q.dispatcher.Store(d)
	defer wake.Signal(q.ownerSource.changed)
	defer q.dispatcher.CompareAndSwap(d, nil)

	var lanes, helpers sync.WaitGroup
	f := &feeder{dispatcher: d}
	helpers.Go(func() { f.run(ctx) })
	helpers.Go(func() { d.runPrefetcher(ctx) })
	helpers.Go(func() {
		awaitEither(ctx, workCtx)
		stop()
		d.stopLanes()
		limitSettling(workCtx, settleCtx, stopSettling)
	})
	helpers.Go(func() { d.completeSplits(ctx) })
	if q.Settings.ExpireAfter > 0 {
		helpers.Go(func() { d.runExpiry(ctx) })
	}
	for _, tracker := range d.laneActivity {
		lanes.Go(func() { newLane(ctx, workCtx, settleCtx, d, tracker).run() })
	}
	lanes.Wait()

	// If the source runs only on the owner, wait until it has stopped.
	// It must finish storing messages before the next owner starts its source.
	q.ownerSource.running.Lock()
	defer q.ownerSource.running.Unlock()
	stopSettling()
	helpers.Wait()
}

// awaitEither returns when one of the two contexts has ended.
func awaitEither(a, b context.Context) {
	select {
	case <-a.Done():
	case <-b.Done():
	}
}

// limitSettling gives the lanes SettleTimeout to store their results after workCtx ends, and
// then calls stopSettling. It returns early if settleCtx ends first.
func limitSettling(workCtx, settleCtx context.Context, stopSettling context.CancelFunc) {
	select {
	case <-workCtx.Done():
		backoff.Sleep(settleCtx, SettleTimeout)
		stopSettling()
	case <-settleCtx.Done():
	}
}

func newDispatcher(settleCtx context.Context, q *Queue, lease repository.Lease, abandon context.CancelCauseFunc) *dispatcher {
	d := &dispatcher{
		Options:    &q.Options,
		queue:      q,
		lease:      lease,
		abandon:    abandon,
		account:    q.Budget.Lanes.Account(),
		window:     newWindow(q.limits()),
		settledAt:  time.Now(),
		batchCount: q.Settings.Batch.MaxCount,
		feederWake: make(chan struct{}, 1),
		prefetch:   make(chan struct{}, 1),
	}
	d.idle.L = &d.mu
	d.commits.commit = func(requests []*settleRequest) { d.commit(settleCtx, requests) }
	if q.Settings.Concurrency > 1 {
		d.overlap = &overlap{pool: q.DB.Work}
		d.commits.overlapAfter = d.overlap.gap
	}
	for range q.Settings.Concurrency {
		d.laneActivity = append(d.laneActivity, new(activity.Tracker))
	}
	d.alarm = time.AfterFunc(time.Hour, func() {
		d.update(func() { d.alarmAt = time.Time{} })
		d.idle.Signal()
	})
	return d
}

// stopLanes tells the lanes to stop. Each lane first stores the result of its current attempt.
func (d *dispatcher) stopLanes() {
	d.update(func() { d.stopping = true })
	d.idle.Broadcast()
	wake.Signal(d.queue.ownerSource.changed)
}

// close gives the window's memory back to the node's budget.
func (d *dispatcher) close() {
	d.alarm.Stop()
	d.update(d.window.dropWaitingBodies)
}

// hasRoomFor reports whether the window can take so many more entries.
func (d *dispatcher) hasRoomFor(entries int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return entries <= d.window.room()
}

// offer passes messages that this node has just stored to the window, which saves reading them.
func (d *dispatcher) offer(inserted *messages.InsertResult, lastID int64, fresh []*entry) {
	var size int64
	for _, e := range fresh {
		size += e.size()
	}
	d.update(func() {
		d.latestRevision = max(d.latestRevision, inserted.Revision)
		d.reserveCache(min(d.window.waitingBytes+size, d.window.cacheBytes))
		allowed := d.controlIsCurrent() && !d.hasBlockedKeys()
		d.window.offer(inserted.PreviousID, lastID, fresh, allowed)
	})
}

func (q *Queue) limits() limits {
	s := q.Settings
	perKey := 64
	if s.Mode == config.Batched {
		perKey = max(perKey, 2*s.Batch.MaxCount)
	}
	return limits{
		strict:          q.strict(),
		holdsOnError:    q.Stage.HoldsOnError,
		maxEntries:      windowSize + s.Concurrency*perKey,
		perKey:          perKey,
		maxSleeping:     maxSleeping,
		cacheBytes:      int64(s.Cache),
		readCount:       max(s.Batch.MaxCount, readsPerLane*s.Concurrency),
		readBytes:       int64(s.Batch.MaxBytes),
		maxRunningBytes: int64(min(max(defaultRunningBytes, s.Batch.MaxBytes), q.Budget.Lanes.Share())),
	}
}

// update makes a change under the lock, and then wakes a lane or the feeder if there is work for it.
func (d *dispatcher) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.wakeWorkers()
}

// wakeWorkers must follow each change to the window or the control state. The caller must have the lock.
func (d *dispatcher) wakeWorkers() {
	d.releaseUnusedCache()
	d.promoteRetryNow()
	if len(d.window.ready) > 0 && d.mayStart() {
		d.idle.Signal()
	}
	if !d.controlIsCurrent() || d.nextCommand() != 0 || d.wantsFeeder() {
		wake.Signal(d.feederWake)
	}
}

// wantsFeeder reports whether the window may have work for the feeder.
func (d *dispatcher) wantsFeeder() bool {
	w := d.window
	needsRead := d.wantsPage() || len(w.needsRefill) > 0 || (w.hasParkedRetries && d.hasRoom())
	changesSegment := w.needsRewind || w.mayBeginSegment()
	return needsRead || changesSegment || w.wantsParking()
}

// controlIsCurrent reports whether the control state has not changed since it was read, as far as this node knows.
func (d *dispatcher) controlIsCurrent() bool {
	return d.controlLoaded && d.control.Revision >= d.latestRevision && d.localRevisionRead == d.localRevision
}

// mayStart reports whether messages may start.
func (d *dispatcher) mayStart() bool {
	return d.controlIsCurrent() && !d.control.Paused && !d.window.needsRewind && d.nextCommand() == 0
}

// hasBlockedKeys reports whether any key may be paused, held or parked. Only the database knows which keys those are.
func (d *dispatcher) hasBlockedKeys() bool {
	return d.control.HasPausedKeys || (d.control.HasHolds && !d.window.strict) || d.window.hasParkedRetries
}

func (d *dispatcher) hasRoom() bool { return d.window.room() >= 2*pageSize }

func (d *dispatcher) wantsPage() bool {
	return d.window.mayHaveMore && d.window.nextSegment == nil && d.hasRoom()
}

// retry is [Queue.retry], and ends the dispatcher if the lease is lost.
func (d *dispatcher) retry(ctx context.Context, use func() error) error {
	err := d.queue.retry(ctx, use)
	if errors.Is(err, repository.ErrNotOwner) {
		d.abandon(err)
	}
	return err
}
