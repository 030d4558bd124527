package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// drainWait is how long a reload makes a source wait, for the messages in the edit's way to pass.
	drainWait = 2 * time.Second
	drainPoll = 20 * time.Millisecond
)

// switchTo loads the files unless they have a risk. Where a source could bring
// one about between the check and the switch, the source waits from before the check.
func (e *Engine) switchTo(ctx context.Context, files []*config.Channel, o ReloadOptions) (*plan, Reload, error) {
	var locked []*channel
	defer func() {
		for _, c := range locked {
			c.intake.unlock()
		}
	}()
	var deadline time.Time
	for {
		busy := slices.IndexFunc(locked, func(c *channel) bool { return !c.intake.idle() })
		p, r, err := e.planReload(ctx, files, o)
		if err != nil {
			return nil, r, err
		}
		risks := p.blockingRisks()
		unlocked := slices.DeleteFunc(p.feeders(), func(c *channel) bool { return slices.Contains(locked, c) })
		late := locked != nil && time.Now().After(deadline)
		lasting := slices.ContainsFunc(risks, func(h hazard) bool { return !h.brief })
		switch {
		case risks != nil && (lasting || late || len(locked)+len(unlocked) == 0):
			return nil, r, refuseRisks(risks, r.Plan)
		case len(unlocked) > 0:
			for _, c := range unlocked {
				c.intake.lock()
			}
			locked, deadline = append(locked, unlocked...), time.Now().Add(drainWait)
			continue
		case busy >= 0 && late:
			return nil, r, refuse(ErrUnavailable, "nothing has changed, since the source of %s is still storing a message that the edit may affect; try again", locked[busy].Name)
		case busy >= 0 || risks != nil:
			backoff.Sleep(ctx, drainPoll)
			continue
		}
		err = e.apply(ctx, p)
		if errors.Is(err, repository.ErrStale) {
			continue
		} else if err != nil {
			return nil, Reload{}, refuse(ErrFailed, "nothing has changed: %v", err)
		}
		e.handOverIntake(p, locked)
		return p, r, nil
	}
}

// blockingRisks leaves out the risks of unchanged channels, which are stopped already.
func (p *plan) blockingRisks() (risks []hazard) {
	for _, h := range p.risks() {
		if c := p.channel(h.channel); c == nil || !c.unchanged {
			risks = append(risks, h)
		}
	}
	return risks
}

// feeders returns the outgoing channels whose source could turn a hazard into a risk.
// Nothing from a source waits in a synchronous queue.
func (p *plan) feeders() (feeders []*channel) {
	for _, c := range p.outgoing() {
		fed := slices.ContainsFunc(p.hazards, func(h hazard) bool {
			return h.fed && !p.accepts(h) && (h.channel == c.id || slices.ContainsFunc(c.queues, func(q *Queue) bool { return q.queue.ID == h.queue }))
		})
		if fed && (len(c.queues) > 1 || c.queues[0].queue.Settings.Mode != config.Synchronous) {
			feeders = append(feeders, c)
		}
	}
	return feeders
}

// outgoing returns the loaded channels that the plan replaces or removes.
func (p *plan) outgoing() []*channel {
	outgoing := slices.Clone(p.removed)
	for _, c := range p.channels {
		if c.old != nil && !c.unchanged {
			outgoing = append(outgoing, c.old)
		}
	}
	return outgoing
}

func refuseRisks(risks []hazard, plan string) error {
	texts := textsOf(risks)
	return refuse(ErrConflict, "nothing has changed, since the reload needs confirming: %s. Correct the files, or reload when those messages are settled, "+
		"or confirm in the console or with: sluice reload --force --plan %s", strings.Join(texts[:min(len(texts), maxCauses)], "; also, "), plan)
}

// handOverIntake lets the sources that have waited store through the new versions. Where a device has
// crossed a queue, the new version first waits until the old one dispatches nothing.
func (e *Engine) handOverIntake(p *plan, locked []*channel) {
	loaded := e.loaded()
	for _, h := range p.hazards {
		if c := p.channel(h.channel); h.crosses && c.old != nil && !c.unchanged {
			loaded.channelByID(c.id).intake.lock()
		}
	}
	for _, c := range locked {
		if next := loaded.channelByID(c.id); next != c {
			c.intake.redirect(next)
		}
	}
}
