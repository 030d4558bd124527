package config

import (
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// A target is a queue that a file sends messages to, with the position where the file names it.
type target struct {
	Route
	node *yaml.Node
	path path
}

// recordRouteTargets keeps a branch's well-formed targets, to check them when every file has been read.
func (f *channelFile) recordRouteTargets(device *yaml.Node, branch *Branch) {
	for i, route := range branch.Routes {
		if route.Validate() == nil {
			f.recordTarget(device, path{"routes", strconv.Itoa(i), "to"}, route)
		}
	}
}

// recordNotifyTargets does the same for the queues in a queue's notify list.
func (f *channelFile) recordNotifyTargets(device *yaml.Node, queue *Queue) {
	for i, to := range queue.Notify {
		if to.Queue != "" && to.Validate() == nil {
			f.recordTarget(device, path{"notify", strconv.Itoa(i), "queue"}, Route{To: to.Queue})
		}
	}
}

func (f *channelFile) recordTarget(device *yaml.Node, at path, route Route) {
	if !f.findings.skipped.overlaps(at) {
		f.targets = append(f.targets, target{Route: route, node: f.doc.locate(device, at), path: at})
		name, _ := route.Target()
		f.channel.SendsTo = append(f.channel.SendsTo, name)
	}
}

// A queueIndex lists the channels and queues of one load.
type queueIndex struct {
	// queues maps channel/queue to its settings, for the files with no finding.
	queues map[string]*Queue
	// valid and invalid have the names of the channels without and with findings.
	valid, invalid map[string]bool
	// incomplete is set if the name of some file's channel is unknown.
	incomplete bool
}

func newQueueIndex(files []*channelFile, incomplete bool) queueIndex {
	known := queueIndex{queues: map[string]*Queue{}, valid: map[string]bool{}, invalid: map[string]bool{}, incomplete: incomplete}
	for _, file := range files {
		channel := file.channel
		switch {
		case channel == nil || channel.Name == "":
			known.incomplete = true
		case file.findings.count() > 0:
			known.invalid[channel.Name] = true
		default:
			known.valid[channel.Name] = true
			for _, device := range channel.Devices {
				if device.Queue != nil {
					known.queues[channel.Name+"/"+device.Name] = device.Queue
				}
			}
		}
	}
	return known
}

// checkTargets reports the targets that cannot be used. It skips a target whose own file has findings.
func (f *channelFile) checkTargets(known queueIndex) {
	for _, t := range f.targets {
		channel, name := t.Target()
		queue := known.queues[t.To]
		switch {
		case known.invalid[channel]:
		case queue != nil:
			if queue.Mode == Synchronous {
				f.findings.report(t.node, t.path, "%q is synchronous, and so takes messages from its own source only; name another queue, or change its mode", t.To)
			}
		case known.valid[channel]:
			advice, _ := suggest(name, known.queuesOf(channel))
			f.findings.report(t.node, t.path, "the channel %q has no queue %q; %s", channel, name, advice)
		case !known.incomplete:
			f.findings.report(t.node, t.path, "there is no channel %q; %s", channel, known.adviceFor(t.Route))
		}
	}
}

func (known queueIndex) queuesOf(channel string) (names []string) {
	for to := range known.queues {
		if owner, name := (Route{To: to}).Target(); owner == channel {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// adviceFor returns the advice for a route to a channel that does not exist.
func (known queueIndex) adviceFor(route Route) string {
	const load = "a target's file must be loaded too"
	channel, _ := route.Target()
	names := slices.Collect(maps.Keys(known.valid))
	names = slices.AppendSeq(names, maps.Keys(known.invalid))
	slices.Sort(names)
	if advice, nearest := suggest(channel, names); nearest != "" {
		return load + ", or else " + advice
	}
	return load
}
