package stage

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/doubt"
)

// A Device is an open device with its policy. Exactly one of Processor, Expander and Branch is set.
type Device struct {
	Name string
	// ID is used in idempotency keys. A rename does not change it.
	ID        string
	Processor devices.Processor
	Expander  devices.Expander
	Branch    *config.Branch
	config.Policy
	// SummaryTo is the setting on_complete of an expander.
	SummaryTo string
	// Sends says that the device is a destination.
	Sends bool
	// Retries decides what happens after a failure. Partner records whether the partner is known to work.
	Retries doubt.Policy
	Partner *doubt.Partner
	// UsesSecret says that a secret is filled into a setting that the device reads as data.
	UsesSecret bool
	// Report is called with each of the device's results.
	Report func(messageID string, result devices.Result)
	// Latency times each of the device's calls.
	Latency *Latency
}

// retryPolicy returns a device's retry policy. stored says that messages are in the database when they reach the device.
func retryPolicy(r *config.Retry, stored bool) doubt.Policy {
	var policy doubt.Policy
	if r != nil {
		policy.Attempts = r.Attempts
		policy.Backoff = backoff.Policy{Initial: r.Initial, Max: r.Max}
		policy.GiveUpAfter = r.GiveUpAfter
	}
	if !stored {
		policy.Mode = doubt.Returning
	}
	return policy
}

// Device returns the device with the given name, or nil.
func (s *Stage) Device(name string) *Device {
	if index := s.indexOf(name); index >= 0 {
		return &s.Devices[index]
	}
	return nil
}

// indexOf returns the index in Devices of the named device, or -1.
func (s *Stage) indexOf(device string) int {
	for index := range s.Devices {
		if s.Devices[index].Name == device {
			return index
		}
	}
	return -1
}
