package inspect

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// A BodyVersion names one of a message's bodies.
type BodyVersion string

// The versions. Only the first and the last body of a message are stored, so any between them is Unkept.
const (
	Received BodyVersion = "received"
	Final    BodyVersion = "final"
	Unkept   BodyVersion = "unkept"
)

// bodyVersions returns, for each step of the history that sent something, the body that reached its device.
func (m *Message) bodyVersions(steps []record.Step) []BodyVersion {
	versions := make([]BodyVersion, len(steps))
	// current is the message's body at this point of the history.
	current := Received
	// open has the indexes of the steps that got the latest changed body. It is the final one unless it changes again.
	var open []int
	var last record.Step
	// requeued is set between a requeue and the device at which it starts.
	var requeued bool
	start := func(device string) {
		stopped := last.Outcome == string(devices.Failed) || last.Outcome == string(devices.Cancelled)
		if requeued && (!stopped || last.Device != device) {
			current = Received
			open = nil
		}
		requeued = false
	}
	for i, step := range steps {
		switch {
		case step.Outcome == record.Omitted:
			current = Unkept
			open = nil
			last = record.Step{}
		case step.Continues:
		case step.Device == "":
			startKnown := last.Device != "" || current == Received
			if step.Outcome == string(record.Requeue) && startKnown {
				requeued = true
			}
		default:
			start(step.Device)
			if step.Exchange != nil || m.destinations[step.Device] {
				versions[i] = current
				if current == Unkept {
					open = append(open, i)
				}
			}
			last = step
			// In the history of a split's part, the steps before the queue belong to the message that was split.
			if step.Rewrote && (step.Attempt > 0 || m.RunsPreQueue) {
				current = Unkept
				open = nil
			}
		}
	}
	start(m.Device)
	for _, i := range open {
		versions[i] = Final
	}
	return versions
}
