package engine

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

// OwnDevices returns the devices between the queue and the next and, for a channel's first queue, those before it.
func (q *Queue) OwnDevices() (own []*Device) {
	current := q.Channel.Queues[0]
	for _, d := range q.Channel.OpenDevices {
		if d.LoadedQueue != nil {
			current = d.LoadedQueue
		} else if current == q {
			own = append(own, d)
		}
	}
	return own
}

// FollowsOwner reports whether the device is a source that runs only on the owner of its queue.
func (d *Device) FollowsOwner() bool {
	if _, responds := d.opened.(devices.Responder); responds || d.Kind.Role != devices.RoleSource {
		return false
	}
	singleton, ok := d.opened.(devices.Singleton)
	isSingleton := ok && singleton.IsSingleton()
	return isSingleton || d.Channel.Queues[0].Settings.Mode == config.Synchronous
}

// runsEverywhere reports whether one of the queue's own devices also runs on the nodes that do not own the queue.
func (q *Queue) runsEverywhere(d *Device) bool {
	all := q.Channel.OpenDevices
	if all[0].FollowsOwner() {
		return false
	}
	firstQueue := slices.IndexFunc(all, func(d *Device) bool { return d.LoadedQueue != nil })
	return q.Settings.Mode == config.Synchronous || slices.Index(all, d) < firstQueue
}

// forgetFaults clears the faults of the devices that ran only because this node dispatched the queue. They no
// longer run here, so nothing else would clear those faults.
func (q *Queue) forgetFaults() {
	for _, d := range q.OwnDevices() {
		if !q.runsEverywhere(d) {
			d.health.Forget()
			d.Results.ForgetFault()
		}
	}
}
