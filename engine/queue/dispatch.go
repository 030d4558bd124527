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
)

const (
	// pageSize is how many messages one read puts in order. It brings no bodies.
	pageSize = 1000
	// windowSize bounds the messages that are in order in memory.
	windowSize = 10_000
	// maxSleeping is how many of them may wait for retries before those are parked.
	maxSleeping = 4000
	// runningBytes bounds the bodies in a queue's lanes.
	runningBytes = 24 << 20
	// LastWord is how long a result may still take to be recorded once work is cut short.
	LastWord = 2 * time.Second
)

// A dispatcher is a queue under one lease.
type dispatcher struct {
	*Queue
	lease   repository.Lease
	settler sharer[*report]
	// abandon ends everything at once, when the lease is lost.
	abandon context.CancelCauseFunc
	// account is the lanes' in the node's budget.
	account *budget.Account
	// lanes and feeder say what each is doing.
	lanes  []*activity.Tracker
	feeder activity.Tracker
	// waitingLanes counts those that have met a full target.
	waitingLanes atomic.Int32
	// leftProbes has one lane finish those of an earlier owner, while the others wait. leftProbesDone says that it did.
	leftProbes     sync.Once
	leftProbesDone bool

	mu     sync.Mutex
	window *window
	// control is as last read. It is current while no later revision has been
	// announced, and no hold has been made since that read began.
	control              repository.Control
	announced            int64
	holdsMade, holdsRead int
	// hastened are the messages that an operator wants tried now, until they are in the window again.
	hastened []int64
	// returnAt is when the next delayed message is due, or zero.
	returnAt time.Time
	// settledAt is when the queue last made progress.
	settledAt time.Time
	// batchCount is the most messages in the next batch. It shrinks after one that did not fit in memory.
	batchCount int
	// lastChores numbers each kind of the feeder's reads by when it was last done.
	lastChores [choreKinds]int
	// caughtUp says that the last read reached the end of the queue.
	caughtUp bool
	// lingering is since when a batch has been waiting to fill, or zero.
	lingering time.Time
	stopping  bool
	// moved says that a lane has taken something since the last safety poll.
	moved bool
	// idle is where lanes wait, and alarm wakes one when a time comes.
	idle    sync.Cond
	alarm   *time.Timer
	alarmAt time.Time
	// stir wakes the feeder.
	stir chan struct{}
	// appetite calls for the next bodies, and sinceRead counts the messages that have started since it last did.
	appetite  chan struct{}
	sinceRead int
}

// Dispatch processes the queue's messages while the lease holds. When ctx
// ends it starts no more, and returns once those in flight are settled. When
// work ends it interrupts their devices, and still records where they stopped.
func (q *Queue) Dispatch(ctx, work context.Context, lease repository.Lease) {
	work, abandon := context.WithCancelCause(work)
	defer abandon(nil)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	recording, endRecording := context.WithCancel(context.WithoutCancel(work))

	d := &dispatcher{Queue: q, lease: lease, abandon: abandon, window: newWindow(q.limits()), holdsRead: -1, stir: make(chan struct{}, 1), appetite: make(chan struct{}, 1)}
	d.idle.L, d.account = &d.mu, q.Budget.Lanes.Account()
	d.settledAt, d.batchCount = time.Now(), q.Settings.Batch.MaxCount
	for range q.Settings.Concurrency {
		d.lanes = append(d.lanes, new(activity.Tracker))
	}
	defer q.stalls.follow(d)()
	defer d.update(d.window.shed)
	d.alarm = time.AfterFunc(time.Hour, func() { d.update(func() { d.alarmAt = time.Time{} }); d.idle.Signal() })
	defer d.alarm.Stop()
	d.settler.commit = func(all []*report) { d.commit(recording, all) }
	q.dispatcher.Store(d)
	defer wake.Nudge(q.changed)
	defer q.dispatcher.CompareAndSwap(d, nil)

	var lanes, helpers sync.WaitGroup
	helpers.Go(func() { d.feed(ctx) })
	helpers.Go(func() { d.readAhead(ctx) })
	helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-work.Done():
		}
		stop()
		d.update(func() { d.stopping = true })
		d.idle.Broadcast()
		wake.Nudge(q.changed)
		select {
		case <-work.Done():
			backoff.Sleep(recording, LastWord)
			endRecording()
		case <-recording.Done():
		}
	})
	if q.Settings.ExpireAfter > 0 {
		helpers.Go(func() { d.expire(ctx) })
	}
	for _, tracker := range d.lanes {
		lanes.Go(func() { d.lane(ctx, work, recording, tracker) })
	}
	lanes.Wait()
	// The next owner's source must not start while this one's still stores.
	q.pulling.Lock()
	defer q.pulling.Unlock()
	endRecording()
	helpers.Wait()
}

func (q *Queue) limits() limits {
	s := q.Settings
	perStrand := 64
	if s.Mode == config.Batched {
		perStrand = max(perStrand, 2*s.Batch.MaxCount)
	}
	return limits{
		strict: q.strict(), maxEntries: windowSize + s.Concurrency*perStrand, perStrand: perStrand, maxSleeping: maxSleeping, cacheBytes: int64(s.Cache),
		readCount: s.Batch.MaxCount, readBytes: int64(s.Batch.MaxBytes),
		maxRunningBytes: int64(min(max(runningBytes, s.Batch.MaxBytes), q.Budget.Lanes.Share())),
	}
}

// update makes a change under the lock, and wakes whoever it gives work to.
func (d *dispatcher) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.rouse()
}

func (d *dispatcher) rouse() {
	d.repay()
	d.promoteHastened()
	if len(d.window.ready) > 0 && d.open() {
		d.idle.Signal()
	}
	if !d.current() || d.grantable() != 0 || d.wantsFeeder() {
		wake.Nudge(d.stir)
	}
}

// wantsFeeder reports whether the window may have work for the feeder.
func (d *dispatcher) wantsFeeder() bool {
	w := d.window
	return d.wantsPage() || len(w.hungry) > 0 || w.wantsParking() || w.parked && d.hasRoom() || w.mixed || w.mayBegin()
}

func (d *dispatcher) current() bool {
	return d.control.Revision >= d.announced && d.holdsRead == d.holdsMade
}

// open reports whether messages may start.
func (d *dispatcher) open() bool {
	return d.current() && !d.control.Paused && !d.window.mixed && d.grantable() == 0
}

// gated reports whether some keys are stopped, which only the database can name.
func (d *dispatcher) gated() bool {
	return d.control.PausedKeys || d.control.Holds && !d.window.strict || d.window.parked
}

func (d *dispatcher) hasRoom() bool { return d.window.room() >= 2*pageSize }

func (d *dispatcher) wantsPage() bool { return d.window.behind && d.window.next == nil && d.hasRoom() }

// failed deals with an error from the database, and reports whether to try again.
func (d *dispatcher) failed(ctx context.Context, err error, failures int) bool {
	if errors.Is(err, repository.ErrNotOwner) {
		d.abandon(err)
		return false
	}
	if ctx.Err() == nil {
		d.noteDatabase(err)
	}
	return backoff.Sleep(ctx, databaseWait(failures))
}

// retry uses the database until that works, the lease is lost, or ctx ends.
func (d *dispatcher) retry(ctx context.Context, use func() error) error {
	for failures := 1; ; failures++ {
		if err := use(); err == nil || !d.failed(ctx, err, failures) {
			return err
		}
	}
}
