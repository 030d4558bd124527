package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/units"
)

// replaceAll replaces the channels of a plan that has been applied. It returns a warning for each that did not stop.
func (r *reloader) replaceAll(before, after *Snapshot) (warnings []string) {
	type pair struct{ old, next *Channel }
	var pairs []pair
	for _, c := range r.plan.Channels {
		if !c.Unchanged {
			pairs = append(pairs, pair{old: before.channelByID(c.ID), next: after.channelByID(c.ID)})
		}
	}
	for _, c := range r.plan.Removed {
		pairs = append(pairs, pair{old: before.channelByID(c.ID)})
	}
	var replacing sync.WaitGroup
	stuck := make([]error, len(pairs))
	for i, pair := range pairs {
		replacing.Go(func() { stuck[i] = r.replace(pair.old, pair.next) })
	}
	replacing.Wait()
	for _, err := range stuck {
		if err != nil {
			warnings = append(warnings, err.Error())
		}
	}
	return warnings
}

// replace drains one version of a channel and starts the next. Either may be nil.
// The lease manager starts each of the next one's queues when the old queue has drained.
func (r *reloader) replace(old, next *Channel) error {
	e := r.engine
	start := sync.OnceFunc(func() {
		if next != nil && e.running != nil {
			next.start(e.running)
		}
	})
	if old == nil {
		start()
		next.Log.Info("the channel has been added", "event", "channel.added", "version", next.Version)
		return nil
	}
	if next != nil && e.running != nil && old.canOverlap() && next.canOverlap() {
		start()
		next.OpenDevices[0].awaitHealthReport(time.Second)
	}
	old.lifecycle.retire()
	if next != nil {
		defer next.reloadGate.unlock()
		go func() {
			old.awaitDispatchers()
			next.reloadGate.unlock()
		}()
	}
	drained, markDrained := context.WithCancel(context.Background())
	go func() {
		defer markDrained()
		old.lifecycle.sources.Wait()
		start()
		old.lifecycle.users.Wait()
		old.close()
	}()
	timedOut := backoff.Sleep(drained, e.options.StopTimeout)
	if timedOut {
		old.lifecycle.interrupt(fmt.Errorf("the channel was reloaded after waiting %s", units.FormatDuration(e.options.StopTimeout)))
	}
	stuck := backoff.Sleep(drained, InterruptTimeout)
	if stuck {
		start()
		old.Log.Warn("a device did not return when a reload interrupted it", "event", "channel.stuck")
		return errors.New("a device of " + old.Name + " did not return when it was interrupted; " +
			"its queue goes on when it does, or after a restart")
	}
	if next == nil {
		old.Log.Info("the channel has been removed", "event", "channel.removed", "version", old.Version)
	} else {
		next.Log.Info("the channel has been reloaded", "event", "channel.reloaded", "version", next.Version, "was", old.Version)
	}
	return nil
}

// awaitDispatchers returns when a retired channel dispatches none of its queues, or is interrupted.
func (c *Channel) awaitDispatchers() {
	for slices.ContainsFunc(c.Queues, func(q *Queue) bool { return q.Dispatched() }) {
		if !backoff.Sleep(c.lifecycle.workCtx, drainPoll) {
			return
		}
	}
}

// canOverlap reports whether the channel's source can run beside another version of itself, so that no caller is
// refused during a reload. That is safe if it only stores messages, and does not process them.
func (c *Channel) canOverlap() bool {
	_, responds := c.OpenDevices[0].opened.(devices.Responder)
	return responds && c.Queues[0].Settings.Mode != config.Synchronous
}
