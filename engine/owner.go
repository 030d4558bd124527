package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

// beatEvery is how often a node shows that it lives, and looks at who owns what.
const beatEvery = time.Second

// An owner takes this node's share of the queues, dispatches each for as long
// as its lease holds, and gives up those that another node should have.
type owner struct {
	*Engine
	session *repository.Session
	// beating outlasts the work, since what was interrupted is still recorded under its lease.
	beating context.Context
	// announced is what the other nodes have been told of this one.
	announced *loadout
	terms     map[repository.QueueID]*term
	// orphaned is since when each queue has been left for another node to take.
	orphaned    map[repository.QueueID]time.Time
	dispatchers sync.WaitGroup
}

// A term is the dispatching of one queue under one lease.
type term struct {
	queue *Queue
	epoch int64
	// drain lets it start no more, and end interrupts what it has started.
	drain context.CancelFunc
	end   context.CancelCauseFunc
	over  chan struct{}
}

func (t *term) isOver() bool {
	select {
	case <-t.over:
		return true
	default:
		return false
	}
}

func newOwner(e *Engine) *owner { return &owner{Engine: e, terms: map[repository.QueueID]*term{}} }

// run returns when ctx has ended and the work in flight is settled. It keeps
// each lease until then, so that no other node repeats that work.
func (o *owner) run(ctx context.Context) {
	beating, endBeats := context.WithCancel(context.Background())
	defer endBeats()
	defer afterGrace(o.work, queue.LastWord, endBeats)()
	o.beating = beating
	o.keep(ctx, o.dispatchable)

	draining, drained := context.WithCancel(context.Background())
	go func() {
		o.dispatchers.Wait()
		drained()
	}()
	nothing := &loadout{channels: o.loaded().channels}
	o.keep(draining, func() *loadout { return nothing })
	if o.session != nil {
		o.session.Leave()
	}
}

func (o *owner) keep(ctx context.Context, wanted func() *loadout) {
	for ctx.Err() == nil {
		err := o.beat(ctx, wanted())
		if err == nil {
			err = o.listen(ctx)
		}
		if err == nil {
			continue
		}
		if o.trouble(err); o.session != nil {
			o.session.Close()
			o.session, o.announced = nil, nil
		}
		backoff.Sleep(ctx, beatEvery/4)
	}
}

func (o *owner) beat(ctx context.Context, wanted *loadout) (err error) {
	rejoined := o.session == nil
	if rejoined {
		if o.session, err = o.db.Join(ctx, o.options.Node); err != nil {
			return err
		}
	}
	var news *repository.Presence
	if o.announced != wanted {
		news = &repository.Presence{Build: o.options.Build, StartedAt: o.started, Channels: map[string]string{}, Queues: slices.Collect(maps.Keys(wanted.queues))}
		for _, c := range wanted.channels {
			news.Channels[c.Name] = c.Version
		}
	}
	// Ending a statement early costs its connection, and so the leases, so ctx must not end these.
	view, err := o.session.Beat(o.beating, news)
	if err != nil {
		return err
	}
	o.announced = wanted
	o.trouble(nil)
	if view.Reload {
		wake.Nudge(o.reloadAsked)
	}

	for id, t := range o.terms {
		if now := view.Queues[id]; now.Owner != view.Self || now.Epoch != t.epoch {
			o.depose(t)
		} else if t.queue.queue.Notice(now.Revision); rejoined {
			t.queue.queue.Hint()
		}
	}
	take, give := o.decide(view, wanted)
	leases, err := o.session.Trade(o.beating, take, give)
	if err != nil {
		return err
	}
	for _, lease := range leases {
		q := wanted.queues[lease.Queue]
		if view.Queues[lease.Queue].Owner != view.Self && len(view.Peers) > 1 {
			q.queue.Log.Info("this node has taken the queue", "event", "queue.taken")
		}
		o.begin(ctx, q, lease)
	}
	return nil
}

// depose ends a term whose lease is gone.
func (o *owner) depose(t *term) {
	if t.epoch != 0 {
		t.queue.queue.Log.Warn("this node has lost the queue, to another node or by a failover of the database", "event", "queue.lost")
		t.end(repository.ErrNotOwner)
		t.epoch = 0
	}
}

// decide drains the terms that should end. It returns the queues to take, or
// to take anew, and those to give up. Neither has a term that is still at work.
func (o *owner) decide(view repository.View, wanted *loadout) (take, give []repository.QueueID) {
	owners := make(map[repository.QueueID]repository.NodeID, len(view.Queues))
	for id, q := range view.Queues {
		owners[id] = q.Owner
	}
	plan, orphaned := spread(view.Peers, owners), map[repository.QueueID]time.Time{}
	for id, owner := range owners {
		mine := wanted.queues[id] != nil && plan[id] == view.Self
		if t := o.terms[id]; t != nil && !t.isOver() {
			if !mine || t.queue != wanted.queues[id] {
				t.drain()
			}
			continue
		}
		delete(o.terms, id)
		switch {
		case owner == view.Self && !mine:
			give = append(give, id)
		case owner != 0 && owner != view.Self || wanted.queues[id] == nil:
		case mine:
			take = append(take, id)
		default:
			// The node whose turn it is may have frozen since its last beat.
			if orphaned[id] = o.orphaned[id]; orphaned[id].IsZero() {
				orphaned[id] = time.Now()
			} else if time.Since(orphaned[id]) > beatEvery*3/2 {
				take = append(take, id)
			}
		}
	}
	o.orphaned = orphaned
	return take, give
}

// listen passes hints on until the next beat is due, or something calls for it sooner.
func (o *owner) listen(ctx context.Context) error {
	listening, cancel := context.WithTimeout(ctx, beatEvery)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	waiting.Go(func() {
		select {
		case <-listening.Done():
		case <-o.beatNow:
			cancel()
		}
	})
	return o.session.Listen(listening, func(id repository.QueueID) {
		switch t := o.terms[id]; {
		case t != nil:
			t.queue.queue.Hint()
		case id == repository.HaltHint:
			o.hintHalts()
		case id == repository.BeatHint:
			cancel()
		}
	})
}

func (o *owner) begin(ctx context.Context, q *Queue, lease repository.Lease) {
	shift := &q.channel.shift
	if !shift.enter() {
		return // a reload has just replaced the queue, and calls for another beat
	}
	work, end := context.WithCancelCause(shift.work)
	ctx, drain := context.WithCancel(ctx)
	t := &term{q, lease.Epoch, drain, end, make(chan struct{})}
	o.terms[lease.Queue] = t
	o.dispatchers.Go(func() {
		defer wake.Nudge(o.beatNow)
		defer close(t.over)
		defer shift.leave()
		defer end(nil)
		defer drain()
		defer context.AfterFunc(shift.open, drain)()
		defer afterGrace(ctx, o.options.StopTimeout+time.Second, func() { end(errors.New("the queue is moving to another node")) })()
		if o.awaitReview(ctx) && q.admit(ctx, lease) {
			q.queue.Dispatch(ctx, work, lease)
		}
		q.forgetFaults()
	})
}

// afterGrace calls overdue when a time has passed since ctx ended, unless stop comes first.
func afterGrace(ctx context.Context, grace time.Duration, overdue func()) (stop func()) {
	pending, cancel := context.WithCancel(context.Background())
	forget := context.AfterFunc(ctx, func() {
		if backoff.Sleep(pending, grace) {
			overdue()
		}
	})
	return func() { forget(); cancel() }
}
