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
	"github.com/sluice-engine/sluice/repository"
)

const (
	// drainTimeout is how long a reload blocks a source, so that the messages that the edit would affect can finish.
	drainTimeout = 2 * time.Second
	drainPoll    = 20 * time.Millisecond
)

// switchChannels makes the files the node's snapshot, unless they have a risk. Where a source could
// create a risk between the check and the switch, its channel's [reloadGate] is locked before the check.
func (r *reloader) switchChannels(ctx context.Context) error {
	var locked []*Channel
	defer func() {
		for _, c := range locked {
			c.reloadGate.unlock()
		}
	}()
	var deadline time.Time
	for {
		busy := slices.IndexFunc(locked, func(c *Channel) bool { return !c.reloadGate.idle() })
		if err := r.makePlan(ctx); err != nil {
			return err
		}
		risks := r.plan.BlockingRisks()
		unlocked := r.feedersExcept(locked)
		timedOut := locked != nil && time.Now().After(deadline)
		// A brief risk may pass while the sources wait.
		mayPass := plan.AllBrief(risks) && !timedOut && len(locked)+len(unlocked) > 0
		switch {
		case risks != nil && !mayPass:
			return refuseRisks(risks, r.result.Plan)
		case len(unlocked) > 0:
			for _, c := range unlocked {
				c.reloadGate.lock()
			}
			locked = append(locked, unlocked...)
			deadline = time.Now().Add(drainTimeout)
			continue
		case busy >= 0 && timedOut:
			return errs.New(errs.ErrUnavailable,
				"nothing has changed, since the source of %s is still storing a message that the edit may affect; try again", locked[busy].Name)
		case busy >= 0 || risks != nil:
			backoff.Sleep(ctx, drainPoll)
			continue
		}
		err := r.engine.apply(ctx, r.plan)
		if errors.Is(err, repository.ErrStale) {
			continue // another node has changed the stored channels
		}
		if err != nil {
			r.result = Reload{}
			return errs.New(errs.ErrFailed, "nothing has changed: %v", err)
		}
		r.redirectIntake(locked)
		return nil
	}
}

// feedersExcept returns the channels whose source could create a risk, apart from the given ones.
func (r *reloader) feedersExcept(known []*Channel) (feeders []*Channel) {
	for _, feeder := range r.plan.Feeders() {
		c := r.engine.Snapshot().channelByID(feeder.ID)
		if !slices.Contains(known, c) {
			feeders = append(feeders, c)
		}
	}
	return feeders
}

func refuseRisks(risks []plan.Hazard, planID string) error {
	texts := plan.Descriptions(risks)
	return errs.New(errs.ErrConflict, "nothing has changed, since the reload needs confirming: %s. "+
		"Correct the files, or reload when those messages are settled, "+
		"or confirm in the console or with: sluice reload --force --plan %s",
		strings.Join(texts[:min(len(texts), maxCauses)], "; also, "), planID)
}

// redirectIntake lets the sources that have waited store through the new versions. Where a device has
// crossed a queue, the new version first waits until the old one dispatches nothing.
func (r *reloader) redirectIntake(locked []*Channel) {
	loaded := r.engine.Snapshot()
	for _, c := range r.plan.Crossing() {
		loaded.channelByID(c.ID).reloadGate.lock()
	}
	for _, c := range locked {
		if next := loaded.channelByID(c.ID); next != c {
			c.reloadGate.redirect(next)
		}
	}
}
