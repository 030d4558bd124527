package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

// reorderedBy returns a warning for each resume point that has messages,
// and across which the files move a device of a loaded channel.
func (e *Engine) reorderedBy(ctx context.Context, loaded *loadout, files []*config.Channel) (warnings []string, err error) {
	type place struct{ channel, queue, device string }
	effects := map[place]string{}
	var surveys []survey
	for _, file := range files {
		old := loaded.channel(file.Name)
		if old == nil || old.Inputs == file.Inputs {
			continue
		}
		for _, q := range old.queues {
			before := len(effects)
			for _, point := range resumePoints(file, q.Name) {
				if effect := crossing(old.Channel, file, cmp.Or(point, q.Name)); effect != "" {
					effects[place{file.Name, q.Name, point}] = effect
				}
			}
			if len(effects) > before {
				stored := repository.StoredQueue{ID: q.queue.ID, Channel: file.Name, Name: q.Name}
				for _, state := range openStates() {
					surveys = append(surveys, survey{queue: stored, state: state})
				}
			}
		}
	}
	found, err := e.lostDevices(ctx, surveys)
	for _, s := range found {
		effect, affected := effects[place{s.Channel, s.Queue, s.Device}]
		if !affected {
			continue
		}
		where := fmt.Sprintf("resume at the device %q", s.Device)
		if s.Device == "" {
			where = "have yet to start its stage"
		}
		warnings = append(warnings, fmt.Sprintf("the queue %s/%s has messages (%s) that %s, and in the new order of devices they %s; "+
			"keep the old order until they are settled, if that matters", s.Channel, s.Queue, s.open(), where, effect))
	}
	slices.Sort(warnings)
	return warnings, unavailable(err)
}

// crossing says which devices a message that stands at point skips and repeats
// when a channel goes from one version to the next. It is empty if there are none.
func crossing(old, next *config.Channel, point string) string {
	was, is := places(old), places(next)
	if _, known := was[point]; !known {
		return ""
	}
	var skipped, repeated, effects []string
	for _, d := range next.Devices {
		if _, known := was[d.Name]; !known || d.Queue != nil {
			continue
		}
		switch done, passed := was[d.Name] < was[point], is[d.Name] < is[point]; {
		case passed && !done:
			skipped = append(skipped, fmt.Sprintf("%q", d.Name))
		case done && !passed:
			repeated = append(repeated, fmt.Sprintf("%q", d.Name))
		}
	}
	if skipped != nil {
		effects = append(effects, "skip "+strings.Join(skipped, ", "))
	}
	if repeated != nil {
		effects = append(effects, "repeat "+strings.Join(repeated, ", "))
	}
	return strings.Join(effects, " and ")
}

// places numbers a channel's devices, by name.
func places(c *config.Channel) map[string]int {
	all := make(map[string]int, len(c.Devices))
	for i, d := range c.Devices {
		all[d.Name] = i
	}
	return all
}
