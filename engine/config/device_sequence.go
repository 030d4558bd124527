package config

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/devices"
)

// mayBeQueue is also true for a device of unknown type. That avoids findings about
// the sequence that would go away once the type is corrected.
func (device decodedDevice) mayBeQueue() bool { return device.Queue != nil || device.Type == "" }

// checkSequence checks that each device is at a position in the channel where it can work.
func (f *channelFile) checkSequence(list *yaml.Node, all []decodedDevice) {
	hasQueue := slices.ContainsFunc(all, decodedDevice.mayBeQueue)
	if !hasQueue && len(all) > 0 {
		f.findings.report(list, nil, "a channel needs a queue; add a device with type: queue after the source")
	}
	beforeQueue := hasQueue // no queue has come yet, but one will
	synchronous := false    // the nearest earlier queue is synchronous
	seenQueue := false
	for i, device := range all {
		role := device.Kind.Role
		isLast := i == len(all)-1
		queueFollows := !isLast && all[i+1].mayBeQueue()
		switch {
		case device.Type == "":
			beforeQueue = false
			synchronous = false
		case device.Queue != nil:
			if seenQueue && device.Queue.Mode == Synchronous {
				f.reportSetting(device, path{"mode"}, "only a channel's first queue can be synchronous, since no other has a source to answer")
			}
			beforeQueue = false
			synchronous = !seenQueue && device.Queue.Mode == Synchronous
			seenQueue = true
		case role == devices.RoleSource:
			if i > 0 {
				f.findings.report(device.node, nil, "%q is a source; a channel has at most one, and it must come first", device.Type)
			}
		case i == 0:
			f.findings.report(device.node, nil, "a channel begins with a source or a queue, and %q is neither", device.Type)
		case beforeQueue && role == devices.RoleDestination:
			f.findings.report(device.node, nil, "%q is a destination, so it must come after a queue", device.Type)
		case beforeQueue && device.Branch != nil:
			f.findings.report(device.node, nil, "a branch forwards stored messages, so it must come after a queue")
		case beforeQueue && device.Kind.Delays:
			f.findings.report(device.node, nil, "%q needs a queue for messages to wait in, so it must come after one", device.Type)
		case synchronous && device.Kind.Delays:
			f.findings.report(device.node, nil, "%q makes messages wait, and nothing waits in a synchronous queue; put a second queue before it", device.Type)
		case role == devices.RoleExpander && hasQueue && !queueFollows:
			f.findings.report(device.node, nil, "%q makes many messages from one, so a queue must come directly after it", device.Type)
		case device.Branch != nil && !isLast:
			f.checkAfterBranch(device, all[i+1])
		}
	}
}

// checkAfterBranch reports the device after a branch if no message can reach it.
func (f *channelFile) checkAfterBranch(branch, next decodedDevice) {
	// A queue can receive messages from routes and the API, whatever comes before it.
	if next.mayBeQueue() {
		return
	}
	switch {
	case branch.Branch.catchAll() >= 0:
		f.findings.report(next.node, nil, "no message can reach this device, since the branch before it has a route with no when, which takes them all")
	case branch.Branch.Otherwise != OtherwiseContinue && !branch.skipped.overlaps(path{"otherwise"}):
		f.findings.report(next.node, nil, "no message can reach this device; set otherwise: continue on the branch before it, for those that fit no route")
	}
}

// checkPlaces runs each [devices.PlaceValidator]. It stops at the first device that has findings of its own.
func (f *channelFile) checkPlaces(all []decodedDevice) {
	var earlier []any
	synchronous := false
	firstQueue := slices.IndexFunc(all, func(d decodedDevice) bool { return d.Queue != nil })
	for _, device := range all {
		if !device.valid {
			return
		}
		if device.Queue != nil {
			synchronous = device.Queue.Mode == Synchronous
		}
		if validator, ok := device.Config.(devices.PlaceValidator); ok {
			place := devices.Place{Earlier: slices.Clip(earlier), Timeout: device.Timeout, Synchronous: synchronous}
			if device.Kind.Role == devices.RoleSource && firstQueue >= 0 {
				place.Synchronous = all[firstQueue].Queue.Mode == Synchronous
			}
			for _, problem := range validator.ValidatePlace(place) {
				if !device.skipped.overlaps(problem.Key) {
					f.reportSetting(device, problem.Key, "%s", problem.Text)
				}
			}
		}
		if device.Config != nil {
			earlier = append(earlier, device.Config)
		}
	}
}
