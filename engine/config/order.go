package config

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
)

// mayBeQueue is also true of a device of unknown type, so that no finding on
// order says what that device could put right.
func (l link) mayBeQueue() bool { return l.Queue != nil || l.Type == "" }

// checkOrder checks that each device stands where it can work.
func (d *decoder) checkOrder(list *yaml.Node, links []link) {
	hasQueue := slices.ContainsFunc(links, link.mayBeQueue)
	if !hasQueue && len(links) > 0 {
		d.report(list, nil, "a channel needs a queue; add a device with type: queue after the source")
	}
	// ahead holds before the first queue, and synchronous within such a queue's stage.
	ahead, synchronous, queued := hasQueue, false, false
	for i, l := range links {
		switch role := l.Kind.Role; {
		case l.Type == "":
			ahead, synchronous = false, false
		case l.Queue != nil:
			if queued && l.Queue.Mode == Synchronous {
				d.report(d.locate(l.node, path{"mode"}), path{"mode"}, "only a channel's first queue can be synchronous, since no other has a source to answer")
			}
			ahead, synchronous, queued = false, !queued && l.Queue.Mode == Synchronous, true
		case role == devices.RoleSource:
			if i > 0 {
				d.report(l.node, nil, "%q is a source; a channel has at most one, and it stands first", l.Type)
			}
		case i == 0:
			d.report(l.node, nil, "a channel begins with a source or a queue, and %q is neither", l.Type)
		case ahead && role == devices.RoleDestination:
			d.report(l.node, nil, "%q is a destination, so it must stand after a queue", l.Type)
		case ahead && l.Branch != nil:
			d.report(l.node, nil, "a branch hands on stored messages, so it must stand after a queue")
		case ahead && l.Kind.Delays:
			d.report(l.node, nil, "%q needs a queue for messages to wait in, so it must stand after one", l.Type)
		case synchronous && l.Kind.Delays:
			d.report(l.node, nil, "%q makes messages wait, and nothing waits in a synchronous queue; put a second queue before it", l.Type)
		case role == devices.RoleExpander && hasQueue && (i == len(links)-1 || !links[i+1].mayBeQueue()):
			d.report(l.node, nil, "%q makes many messages from one, so a queue must stand directly after it", l.Type)
		case l.Branch != nil && i < len(links)-1:
			d.checkPastBranch(l, links[i+1])
		}
	}
}

// checkPastBranch reports the device after a branch if no message can reach it.
func (d *decoder) checkPastBranch(branch, next link) {
	// A queue can be fed by routes and the API, whatever stands before it.
	if next.mayBeQueue() {
		return
	}
	switch {
	case branch.Branch.catchAll() >= 0:
		d.report(next.node, nil, "no message can reach this device, since the branch before it has a route with no when, which takes them all")
	case branch.Branch.Otherwise != OtherwiseContinue && !branch.spoiled.overlaps(path{"otherwise"}):
		d.report(next.node, nil, "no message can reach this device; set otherwise: continue on the branch before it, for those that fit no route")
	}
}

// checkPlaces asks the devices about their places, up to the first with findings of its own.
func (d *decoder) checkPlaces(links []link) {
	var earlier []any
	synchronous := false
	for _, l := range links {
		if !l.sound {
			return
		}
		if l.Queue != nil {
			synchronous = l.Queue.Mode == Synchronous
		}
		if validator, ok := l.Config.(devices.PlaceValidator); ok {
			place := devices.Place{Earlier: slices.Clip(earlier), Timeout: l.Timeout, Synchronous: synchronous}
			for _, problem := range validator.ValidatePlace(place) {
				if !l.spoiled.overlaps(problem.Key) {
					d.report(d.locate(l.node, problem.Key), problem.Key, "%s", problem.Text)
				}
			}
		}
		if l.Config != nil {
			earlier = append(earlier, l.Config)
		}
	}
}
