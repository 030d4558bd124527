package engine

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

// ownDevices returns the devices between the queue and the next and, for a channel's first queue, those ahead of it.
func (q *Queue) ownDevices() (own []*device) {
	current := q.channel.queues[0]
	for _, d := range q.channel.devices {
		if d.queue != nil {
			current = d.queue
		} else if current == q {
			own = append(own, d)
		}
	}
	return own
}

// followsOwner reports whether the device is a source that runs only on the owner of its queue.
func (d *device) followsOwner() bool {
	if _, responds := d.opened.(devices.Responder); responds || d.Kind.Role != devices.RoleSource {
		return false
	}
	singleton, ok := d.opened.(devices.Singleton)
	return ok && singleton.IsSingleton() || d.channel.queues[0].queue.Settings.Mode == config.Synchronous
}

// runsEverywhere reports whether one of the queue's own devices also runs on the nodes that do not own the queue.
func (q *Queue) runsEverywhere(d *device) bool {
	all := q.channel.devices
	if all[0].followsOwner() {
		return false
	}
	return q.queue.Settings.Mode == config.Synchronous || slices.Index(all, d) < slices.IndexFunc(all, func(d *device) bool { return d.queue != nil })
}

// forgetFaults is for when this node stops dispatching the queue. The devices
// that ran for it here run no more, so nothing else would end their faults.
func (q *Queue) forgetFaults() {
	for _, d := range q.ownDevices() {
		if !q.runsEverywhere(d) {
			d.health.forget()
		}
	}
}
