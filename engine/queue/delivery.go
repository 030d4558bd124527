package queue

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
)

// A Delivery says which destinations got a message that a synchronous queue then returned to its source.
type Delivery struct {
	// Tried says that a destination was called.
	Tried bool
	// Accepted lists the destinations that accepted the message.
	Accepted []string
	// MayHaveAccepted lists those that gave no answer, or an answer that does not say whether they accepted it.
	MayHaveAccepted []string
}

// A DeliveryError is the error in a verdict, if a destination was called for the message.
type DeliveryError struct {
	error
	Delivery
}

// Unwrap returns the reason why the message was returned.
func (e DeliveryError) Unwrap() error { return e.error }

// add records the steps of an attempt that has just ended.
func (r *Delivery) add(s *stage.Stage, attempt *stage.Attempt) {
	for _, step := range attempt.Steps {
		if d := s.Device(step.Device); d == nil || !d.Sends {
			continue
		}
		r.Tried = true
		switch {
		case slices.Contains(r.Accepted, step.Device):
		case step.Outcome == string(devices.Passed):
			r.Accepted = append(r.Accepted, step.Device)
			r.MayHaveAccepted = slices.DeleteFunc(r.MayHaveAccepted, func(name string) bool { return name == step.Device })
		case mayHaveArrived(attempt) && !slices.Contains(r.MayHaveAccepted, step.Device):
			r.MayHaveAccepted = append(r.MayHaveAccepted, step.Device)
		}
	}
}

// mayHaveArrived reports whether the device that stopped a message may have delivered it.
func mayHaveArrived(attempt *stage.Attempt) bool {
	hadDoubtfulFailure := attempt.Doubt != nil && attempt.Doubt.Doubts > 0
	return attempt.FailedButAccepted || hadDoubtfulFailure || attempt.Doubt.MayHaveArrived()
}

// attach wraps err in a [DeliveryError], if a destination was called.
func (r Delivery) attach(err error) error {
	if !r.Tried {
		return err
	}
	return DeliveryError{err, r}
}
