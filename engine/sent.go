package engine

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// A Version names one of a message's bodies.
type Version string

// The versions. A message keeps two bodies, so any that it had between them is Unkept.
const (
	Received Version = "received"
	Final    Version = "final"
	Unkept   Version = "unkept"
)

// reached returns, for each step of the history that sent something, the body that reached its device.
func (m *Message) reached() []Version {
	versions := make([]Version, len(m.History))
	// current is the body at hand, and open are the steps that it has reached.
	current, open := Received, []int(nil)
	var last record.Step
	// requeued is set between a requeue and the device at which it starts.
	var requeued bool
	start := func(device string) {
		stopped := last.Outcome == string(devices.Failed) || last.Outcome == string(devices.Cancelled)
		if requeued && (!stopped || last.Device != device) {
			current, open = Received, nil
		}
		requeued = false
	}
	for i, step := range m.History {
		switch {
		case step.Outcome == record.Omitted:
			current, open, last = Unkept, nil, record.Step{}
		case step.Continues():
		case step.Device == "":
			requeued = requeued || step.Outcome == string(repository.Requeue) && (last.Device != "" || current == Received)
		default:
			if start(step.Device); step.Exchange != nil || m.destinations[step.Device] {
				if versions[i] = current; current == Unkept {
					open = append(open, i)
				}
			}
			// The steps ahead of the queue in a part's history are those of the whole that it was split from.
			if last = step; step.Rewrote && (step.Attempt > 0 || m.Ahead) {
				current, open = Unkept, nil
			}
		}
	}
	start(m.Device)
	for _, i := range open {
		versions[i] = Final
	}
	return versions
}
