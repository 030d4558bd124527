package queue

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
)

// A Reach is how far a synchronous queue got with a message that it then gave back.
type Reach struct {
	// Tried says that a destination was called.
	Tried bool
	// Took are the destinations that passed the message.
	Took []string
	// MayHaveTaken are those that gave no answer, or one that leaves it open.
	MayHaveTaken []string
}

// A ReachError is a verdict's error for a message that a destination was called for.
type ReachError struct {
	error
	Reach
}

func (e ReachError) Unwrap() error { return e.error }

// add notes the steps of a try that has just ended.
func (r *Reach) add(s *stage.Stage, t *stage.Try) {
	for _, step := range t.Steps {
		if d := s.Device(step.Device); d == nil || !d.Sends {
			continue
		}
		r.Tried = true
		switch {
		case slices.Contains(r.Took, step.Device):
		case step.Outcome == string(devices.Passed):
			r.Took = append(r.Took, step.Device)
			r.MayHaveTaken = slices.DeleteFunc(r.MayHaveTaken, func(name string) bool { return name == step.Device })
		case mayHaveArrived(t) && !slices.Contains(r.MayHaveTaken, step.Device):
			r.MayHaveTaken = append(r.MayHaveTaken, step.Device)
		}
	}
}

// mayHaveArrived reports whether the device that stopped a message may have delivered it.
func mayHaveArrived(t *stage.Try) bool {
	return t.Taken || t.Doubt != nil && (t.Doubt.Doubts > 0 || t.Doubt.MayHaveArrived())
}

// attach returns err with the reach, if there is any.
func (r Reach) attach(err error) error {
	if !r.Tried {
		return err
	}
	return ReachError{err, r}
}
