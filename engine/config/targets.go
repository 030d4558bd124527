package config

import (
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// A target is a route's queue, and where the file names it.
type target struct {
	Route
	node *yaml.Node
	path path
}

// noteTargets keeps a branch's well-formed targets until every file has been read.
func (d *decoder) noteTargets(device *yaml.Node, branch *Branch) {
	for i, route := range branch.Routes {
		if at := (path{"routes", strconv.Itoa(i), "to"}); route.Validate() == nil && !d.spoiled.overlaps(at) {
			d.targets = append(d.targets, target{route, d.locate(device, at), at})
		}
	}
}

// noteNotified does the same for the queues that take a queue's notices.
func (d *decoder) noteNotified(device *yaml.Node, queue *Queue) {
	for i, to := range queue.Notify {
		if at := (path{"notify", strconv.Itoa(i), "queue"}); to.Queue != "" && to.Validate() == nil && !d.spoiled.overlaps(at) {
			d.targets = append(d.targets, target{Route{To: to.Queue}, d.locate(device, at), at})
		}
	}
}

// A directory is what one load knows of its channels' queues.
type directory struct {
	// queues maps channel/queue to its settings, for the files with no finding.
	queues map[string]*Queue
	// sound and faulty hold the names of the channels without and with findings.
	sound, faulty map[string]bool
	// incomplete is set if a file did not give its channel's name.
	incomplete bool
}

func newDirectory(files []decoded, incomplete bool) directory {
	known := directory{map[string]*Queue{}, map[string]bool{}, map[string]bool{}, incomplete}
	for _, file := range files {
		switch channel := file.channel; {
		case channel == nil || channel.Name == "":
			known.incomplete = true
		case len(file.findings) > 0:
			known.faulty[channel.Name] = true
		default:
			known.sound[channel.Name] = true
			for _, device := range channel.Devices {
				if device.Queue != nil {
					known.queues[channel.Name+"/"+device.Name] = device.Queue
				}
			}
		}
	}
	return known
}

// checkTargets says nothing that mending the target's own file could put right.
func (d *decoder) checkTargets(known directory) {
	for _, t := range d.targets {
		channel, name := t.Target()
		switch queue := known.queues[t.To]; {
		case known.faulty[channel]:
		case queue != nil:
			if queue.Mode == Synchronous {
				d.report(t.node, t.path, "%q is synchronous, and so takes messages from its own source only; name another queue, or change its mode", t.To)
			}
		case known.sound[channel]:
			advice, _ := suggest(name, known.queuesOf(channel))
			d.report(t.node, t.path, "the channel %q has no queue %q; %s", channel, name, advice)
		case !known.incomplete:
			d.report(t.node, t.path, "there is no channel %q; %s", channel, known.adviseOn(t.Route))
		}
	}
}

func (known directory) queuesOf(channel string) (names []string) {
	for to := range known.queues {
		if owner, name := (Route{To: to}).Target(); owner == channel {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// adviseOn says what to do about a route to a channel that is not there.
func (known directory) adviseOn(route Route) string {
	const load = "a target's file must be loaded too"
	channel, _ := route.Target()
	names := slices.AppendSeq(slices.Collect(maps.Keys(known.sound)), maps.Keys(known.faulty))
	slices.Sort(names)
	if advice, nearest := suggest(channel, names); nearest != "" {
		return load + ", or else " + advice
	}
	return load
}
