package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/wake"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// An UnconfirmedEdit keeps a channel stopped on this node: its source takes nothing in, and its
// queues are left to other nodes. It is not stored, since each start finds it again.
type UnconfirmedEdit struct {
	since time.Time
	risks []plan.Hazard
}

// Reason says why the channel is stopped, and what to do about it.
func (u *UnconfirmedEdit) Reason() string {
	return "its file has an edit that needs confirming: " + strings.Join(plan.Descriptions(u.risks), "; also, ") +
		". Correct the file and reload, or start the channel to confirm the edit"
}

// Stop returns the edit as the status of a channel shows it.
func (u *UnconfirmedEdit) Stop() *record.Pause {
	return &record.Pause{At: u.since, By: "Sluice", Reason: u.Reason()}
}

// Unconfirmed returns the edit that keeps the channel stopped, or nil.
func (c *Channel) Unconfirmed() *UnconfirmedEdit { return c.unconfirmed.Load() }

// setRisks stops a channel for its risks, or lets it run if there are none. The caller holds haltsMu.
func (c *Channel) setRisks(risks []plan.Hazard) {
	was := c.unconfirmed.Load()
	switch {
	case risks == nil && was != nil:
		c.unconfirmed.Store(nil)
		c.Log.Info("the edit is confirmed or no longer affects anything, and the channel runs", "event", "channel.confirmed")
	case risks != nil && was != nil:
		c.unconfirmed.Store(&UnconfirmedEdit{since: was.since, risks: risks})
	case risks != nil:
		edit := &UnconfirmedEdit{since: time.Now(), risks: risks}
		c.unconfirmed.Store(edit)
		c.gate.set(true)
		c.Log.Error("the channel is stopped on this node, since "+edit.Reason(), "event", "channel.unconfirmed")
	}
}

// announceDispatchable wakes the goroutines that use the result of [Snapshot.findDispatchable]: the watcher of
// halts and the lease manager.
func (e *Engine) announceDispatchable() {
	wake.Signal(e.haltsChanged)
	wake.Signal(e.heartbeatNow)
}

// changeRisks is [Channel.setRisks] for a channel that is loaded.
func (e *Engine) changeRisks(c *Channel, risks []plan.Hazard) {
	e.haltsMu.Lock()
	defer e.haltsMu.Unlock()
	wasStopped := c.unconfirmed.Load() != nil
	c.setRisks(risks)
	if wasStopped != (risks != nil) {
		e.Snapshot().findDispatchable()
		e.announceDispatchable()
	}
}

// checkEditIsSafe reports whether the queue may be dispatched under a new lease. If its messages are at risk, it stops the
// channel. No earlier owner can settle a message any more. So this check also sees the messages that failed
// after a reload's check, and those left by a node with a different file.
func (q *Queue) checkEditIsSafe(ctx context.Context, lease repository.Lease) (safe bool) {
	err := q.engine.database.Retry(ctx, func() (err error) {
		safe, err = q.checkOrder(repository.AsWork(ctx), lease)
		return err
	})
	return safe && err == nil
}

func (q *Queue) checkOrder(ctx context.Context, lease repository.Lease) (bool, error) {
	e := q.engine
	c := q.Channel
	last, err := cluster.DispatchedOrder(ctx, e.db, lease.Queue)
	if err != nil {
		return false, err
	}
	if slices.Equal(last, c.Order) {
		return true, nil
	}
	risks, err := plan.StageRisks(ctx, e.db, c.forPlan(), q.Stage.IDs.Of(q.Name))
	if err != nil {
		return false, err
	}
	if risks != nil {
		e.changeRisks(c, risks)
		return false, nil
	}
	err = cluster.SetDispatchedOrder(ctx, e.db, lease, c.Order)
	return err == nil, err
}

// watchUnconfirmed lets a channel run once its risks have passed, or were confirmed on another node.
func (e *Engine) watchUnconfirmed(ctx context.Context) {
	for wait := heartbeatInterval; backoff.Sleep(ctx, wait); {
		began := time.Now()
		for _, c := range e.Snapshot().Channels {
			if c.unconfirmed.Load() == nil {
				continue
			}
			locked := e.reloadMu.TryLock()
			if !locked {
				continue
			}
			_ = e.assessAgain(repository.AsWork(ctx), c, nil) // the queues report an outage of the database
			e.reloadMu.Unlock()
		}
		// Counting a deep backlog must not keep the database busy.
		wait = max(heartbeatInterval, 20*time.Since(began))
	}
}

// ConfirmEdit accepts the risks that a channel's unconfirmed edit names, and no others.
func (e *Engine) ConfirmEdit(ctx context.Context, c *Channel, edit *UnconfirmedEdit) error {
	e.reloadMu.Lock()
	defer e.reloadMu.Unlock()
	if err := e.assessAgain(ctx, c, plan.Keys(edit.risks)); err != nil {
		return err
	}
	if now := c.unconfirmed.Load(); now != nil {
		return errs.New(errs.ErrFailed, "the channel stays stopped, since more is at risk than its reason said: %s",
			strings.Join(plan.Descriptions(now.risks), "; also, "))
	}
	return errs.Database(e.ReadHalts(ctx))
}

// assessAgain updates the risks of an unconfirmed channel. The caller holds reloadMu.
func (e *Engine) assessAgain(ctx context.Context, c *Channel, confirmed []string) error {
	for {
		p, err := plan.Unchanged(ctx, e.db, e.options.Node, e.Snapshot().ForPlan())
		if err != nil {
			return err
		}
		planned := p.Channel(c.ID)
		if planned == nil || e.Snapshot().channelByID(c.ID) != c || !planned.Unchanged {
			return errs.New(errs.ErrFailed, "a reload has just changed the channel %s; look at it again", c.Name)
		}
		if err := p.AssessChannel(ctx, planned); err != nil {
			return err
		}
		p.Confirm(confirmed)
		if p.Risks() != nil {
			// The next confirmation must cover them all.
			p.Confirm(nil)
			e.changeRisks(c, p.Risks())
			return nil
		}
		err = p.Save(ctx)
		if err == nil {
			e.changeRisks(c, nil)
		}
		if !errors.Is(err, repository.ErrStale) {
			return errs.Database(err)
		}
	}
}
