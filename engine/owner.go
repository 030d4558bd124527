package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

// beatEvery is how often a node shows that it lives, and looks for queues without an owner.
const beatEvery = time.Second

// An owner takes the queues that nobody dispatches, and dispatches each for
// as long as its lease holds.
type owner struct {
	*Engine
	session     *repository.Session
	terms       map[repository.QueueID]*term
	dispatchers sync.WaitGroup
}

// A term is the dispatching of one queue under one lease.
type term struct {
	epoch int64
	end   context.CancelCauseFunc
	over  chan struct{}
}

func newOwner(e *Engine) *owner { return &owner{Engine: e, terms: map[repository.QueueID]*term{}} }

// run returns when ctx has ended and the work in flight is settled. It keeps
// its leases until then, so that no other node repeats that work.
func (o *owner) run(ctx, work context.Context) {
	o.keep(ctx, work, slices.Collect(maps.Keys(o.loaded().queues)))

	draining, drained := context.WithCancel(context.Background())
	go func() {
		o.dispatchers.Wait()
		drained()
	}()
	o.keep(draining, work, nil)
	if o.session != nil {
		o.session.Close()
	}
}

func (o *owner) keep(ctx, work context.Context, wanted []repository.QueueID) {
	for ctx.Err() == nil {
		err := o.beat(ctx, work, wanted)
		if err == nil {
			continue
		}
		if o.trouble(err); o.session != nil {
			o.session.Close()
			o.session = nil
		}
		backoff.Sleep(ctx, beatEvery/4)
	}
}

func (o *owner) beat(ctx, work context.Context, wanted []repository.QueueID) (err error) {
	rejoined := o.session == nil
	if rejoined {
		if o.session, err = o.db.Join(ctx, o.options.Node); err != nil {
			return err
		}
	}
	// Ending a statement early costs its connection, and so the leases: only work may end this one.
	owned, err := o.session.Beat(work, wanted)
	if err != nil {
		return err
	}
	o.trouble(nil)

	kept := map[repository.QueueID]bool{}
	for _, own := range owned {
		q, t := o.loaded().queues[own.Queue], o.terms[own.Queue]
		switch {
		case t != nil && t.epoch == own.Epoch:
			if q.queue.Notice(own.Revision); rejoined {
				q.queue.Hint()
			}
		case wanted != nil:
			o.begin(ctx, work, q, own.Lease)
		default:
			continue
		}
		kept[own.Queue] = true
	}
	for id, t := range o.terms {
		if !kept[id] {
			o.loaded().queues[id].queue.Log.Warn("another node has taken the queue")
			t.end(repository.ErrNotOwner)
			delete(o.terms, id)
		}
	}

	listening, cancel := context.WithTimeout(ctx, beatEvery)
	defer cancel()
	return o.session.Listen(listening, func(id repository.QueueID) {
		if q := o.loaded().queues[id]; q != nil {
			q.queue.Hint()
		} else if id == repository.HaltHint {
			o.hintHalts()
		}
	})
}

func (o *owner) begin(ctx, work context.Context, q *Queue, lease repository.Lease) {
	work, end := context.WithCancelCause(work)
	last, t := o.terms[lease.Queue], &term{lease.Epoch, end, make(chan struct{})}
	o.terms[lease.Queue] = t
	o.dispatchers.Go(func() {
		defer close(t.over)
		defer end(nil)
		if last != nil {
			last.end(repository.ErrNotOwner)
			<-last.over
		}
		q.queue.Dispatch(ctx, work, lease)
	})
}
