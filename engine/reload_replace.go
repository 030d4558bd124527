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

// replaceAll replaces the channels of a plan that has been loaded, and says which would not stop.
func (e *Engine) replaceAll(p *plan) (warnings []string) {
	type pair struct{ old, next *channel }
	var pairs []pair
	for _, c := range p.channels {
		if !c.unchanged {
			pairs = append(pairs, pair{c.old, e.loaded().channelByID(c.id)})
		}
	}
	for _, c := range p.removed {
		pairs = append(pairs, pair{old: c})
	}
	var replacing sync.WaitGroup
	stuck := make([]error, len(pairs))
	for i, pair := range pairs {
		replacing.Go(func() { stuck[i] = e.replace(pair.old, pair.next) })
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
// The owner starts each of the next one's queues when the old queue has drained.
func (e *Engine) replace(old, next *channel) error {
	start := sync.OnceFunc(func() {
		if next != nil && e.running != nil {
			next.start(e.running)
		}
	})
	if old == nil {
		start()
		next.log.Info("the channel has been added", "event", "channel.added", "version", next.Version)
		return nil
	}
	if next != nil && e.running != nil && old.overlaps() && next.overlaps() {
		start()
		next.devices[0].awaitWord(time.Second)
	}
	old.shift.retire()
	if next != nil {
		defer next.intake.unlock()
		go func() {
			old.awaitDispatchers()
			next.intake.unlock()
		}()
	}
	drained, markDrained := context.WithCancel(context.Background())
	go func() {
		defer markDrained()
		old.shift.sources.Wait()
		start()
		old.shift.users.Wait()
		old.close()
	}()
	if backoff.Sleep(drained, e.options.StopTimeout) {
		old.shift.interrupt(fmt.Errorf("the channel was reloaded after waiting %s", units.FormatDuration(e.options.StopTimeout)))
	}
	if backoff.Sleep(drained, lastCall) {
		start()
		old.log.Warn("a device did not return when a reload interrupted it", "event", "channel.stuck")
		return errors.New("a device of " + old.Name + " did not return when it was interrupted; its queue goes on when it does, or after a restart")
	}
	if next == nil {
		old.log.Info("the channel has been removed", "event", "channel.removed", "version", old.Version)
	} else {
		next.log.Info("the channel has been reloaded", "event", "channel.reloaded", "version", next.Version, "was", old.Version)
	}
	return nil
}

// awaitDispatchers returns when a retired channel dispatches none of its queues, or is interrupted.
func (c *channel) awaitDispatchers() {
	for slices.ContainsFunc(c.queues, func(q *Queue) bool { return q.queue.Dispatched() }) {
		if !backoff.Sleep(c.shift.work, drainPoll) {
			return
		}
	}
}

// overlaps reports whether the channel's source can run beside another version
// of itself, so that no caller is turned away. It only stores what it takes.
func (c *channel) overlaps() bool {
	_, responds := c.devices[0].opened.(devices.Responder)
	return responds && c.queues[0].queue.Settings.Mode != config.Synchronous
}
