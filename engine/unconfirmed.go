package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
)

// An unconfirmedEdit keeps a channel stopped on this node: its source takes nothing in, and its
// queues are left to other nodes. It is not stored, since each start finds it again.
type unconfirmedEdit struct {
	since time.Time
	risks []hazard
}

func (u *unconfirmedEdit) reason() string {
	return "its file has an edit that needs confirming: " + strings.Join(textsOf(u.risks), "; also, ") +
		". Correct the file and reload, or start the channel to confirm the edit"
}

// stop returns the edit as the status of a channel shows it.
func (u *unconfirmedEdit) stop() *repository.Pause {
	return &repository.Pause{At: u.since, By: "Sluice", Reason: u.reason()}
}

// unconfirmedEdit returns the edit that keeps the queue's channel stopped, or nil.
func (q *Queue) unconfirmedEdit() *unconfirmedEdit {
	if q.channel == nil {
		return nil
	}
	return q.channel.unconfirmed.Load()
}

// setRisks stops a channel for its risks, or lets it run if there are none. The caller holds readingHalts.
func (c *channel) setRisks(risks []hazard) {
	was := c.unconfirmed.Load()
	switch {
	case risks == nil && was != nil:
		c.unconfirmed.Store(nil)
		c.log.Info("the edit is confirmed or no longer affects anything, and the channel runs", "event", "channel.confirmed")
	case risks != nil && was != nil:
		c.unconfirmed.Store(&unconfirmedEdit{was.since, risks})
	case risks != nil:
		edit := &unconfirmedEdit{time.Now(), risks}
		c.unconfirmed.Store(edit)
		c.valve.set(true)
		c.log.Error("the channel is stopped on this node, since "+edit.reason(), "event", "channel.unconfirmed")
	}
}

// findReady works out which of the queues the owner may dispatch. The caller holds readingHalts.
func (l *loadout) findReady() {
	ready := &loadout{channels: l.channels, queues: map[repository.QueueID]*Queue{}}
	for id, q := range l.queues {
		if q.channel.unconfirmed.Load() == nil {
			ready.queues[id] = q
		}
	}
	l.ready.Store(ready)
}

func (e *Engine) dispatchable() *loadout { return e.loaded().ready.Load() }

// announceReady wakes those who act on [loadout.findReady]: the sources' watcher and the owner.
func (e *Engine) announceReady() {
	e.hintHalts()
	wake.Nudge(e.beatNow)
}

// changeRisks is [channel.setRisks] for a channel that is loaded.
func (e *Engine) changeRisks(c *channel, risks []hazard) {
	e.readingHalts.Lock()
	defer e.readingHalts.Unlock()
	wasStopped := c.unconfirmed.Load() != nil
	c.setRisks(risks)
	if wasStopped != (risks != nil) {
		e.loaded().findReady()
		e.announceReady()
	}
}

// admit reports whether a new lease may dispatch the queue. No earlier owner can
// settle any more, so this sees the messages that stopped after a reload's check,
// and those of a node with another file. If they are at risk, it stops the channel.
func (q *Queue) admit(ctx context.Context, lease repository.Lease) (admitted bool) {
	err := q.engine.persist(ctx, func() (err error) {
		admitted, err = q.checkOrder(repository.AsWork(ctx), lease)
		if errors.Is(err, repository.ErrNotOwner) {
			return nil
		}
		return err
	})
	return admitted && err == nil
}

func (q *Queue) checkOrder(ctx context.Context, lease repository.Lease) (bool, error) {
	e, c := q.engine, q.channel
	last, err := e.db.DispatchedOrder(ctx, lease.Queue)
	if err != nil || slices.Equal(last, c.order) {
		return err == nil, err
	}
	catalog, err := e.db.Catalog(ctx)
	if err != nil {
		return false, err
	}
	planned := &plannedChannel{file: c.Channel, id: c.id, order: c.order}
	p := &plan{stored: catalog, next: catalog, channels: []*plannedChannel{planned}}
	if stored := catalog.Queue(c.id, q.queue.Stage.IDs.Of(q.Name)); stored != nil {
		if err := e.newAssessment(p).stage(ctx, planned, *stored); err != nil {
			return false, err
		}
	}
	if risks := p.risks(); risks != nil {
		e.changeRisks(c, risks)
		return false, nil
	}
	err = e.db.SetDispatchedOrder(ctx, lease, c.order)
	return err == nil, err
}

// watchUnconfirmed lets a channel run once its risks have passed, or were confirmed on another node.
func (e *Engine) watchUnconfirmed(ctx context.Context) {
	for wait := beatEvery; backoff.Sleep(ctx, wait); {
		began := time.Now()
		for _, c := range e.loaded().channels {
			if c.unconfirmed.Load() == nil || !e.reloading.TryLock() {
				continue
			}
			_ = e.assessAgain(repository.AsWork(ctx), c, nil) // an outage is reported by those who need the database
			e.reloading.Unlock()
		}
		// Counting a deep backlog must not keep the database busy.
		wait = max(beatEvery, 20*time.Since(began))
	}
}

// confirmEdit accepts the risks that a channel's stop names, and no others.
func (e *Engine) confirmEdit(ctx context.Context, c *channel, edit *unconfirmedEdit) error {
	e.reloading.Lock()
	defer e.reloading.Unlock()
	if err := e.assessAgain(ctx, c, keysOf(edit.risks)); err != nil {
		return err
	}
	if now := c.unconfirmed.Load(); now != nil {
		return refuse(ErrFailed, "the channel stays stopped, since more is at risk than its reason said: %s", strings.Join(textsOf(now.risks), "; also, "))
	}
	return unavailable(e.readHalts(ctx))
}

// assessAgain updates the risks of an unconfirmed channel. The caller holds reloading.
func (e *Engine) assessAgain(ctx context.Context, c *channel, confirmed []string) error {
	for {
		p, err := e.planLoaded(ctx)
		if err != nil {
			return err
		}
		planned := p.channel(c.id)
		if planned == nil || planned.old != c || !planned.unchanged {
			return refuse(ErrFailed, "a reload has just changed the channel %s; look at it again", c.Name)
		}
		if err := e.newAssessment(p).edit(ctx, planned); err != nil {
			return err
		}
		p.confirmed = confirmed
		if p.risks() != nil {
			// The next confirmation must cover them all.
			p.confirmed = nil
			e.changeRisks(c, p.risks())
			return nil
		}
		err = e.save(ctx, p)
		if err == nil {
			e.changeRisks(c, nil)
		}
		if !errors.Is(err, repository.ErrStale) {
			return unavailable(err)
		}
	}
}
