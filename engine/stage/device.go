package stage

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/doubt"
)

// A Device is an open device with its policy. It has a Processor, an Expander or a Branch.
type Device struct {
	Name string
	// ID is what its idempotency keys come from. A rename does not change it.
	ID        string
	Processor devices.Processor
	Expander  devices.Expander
	Branch    *config.Branch
	config.Policy
	// Sends says that the device is a destination.
	Sends bool
	// Retries decides what follows a failure, with what is known of the Partner.
	Retries doubt.Policy
	Partner *doubt.Partner
	// UsesSecret says that a secret is filled into a setting that the device reads as data.
	UsesSecret bool
	// Report hears each of the device's results.
	Report func(devices.Result)
	// Latency times each of the device's calls.
	Latency *Latency
}

// retryPolicy returns a device's policy. stored says that a message can wait in a queue while it is at the device.
func retryPolicy(r *config.Retry, stored bool) doubt.Policy {
	var policy doubt.Policy
	if r != nil {
		policy = doubt.Policy{Attempts: r.Attempts, Backoff: backoff.Policy{Initial: r.Initial, Max: r.Max}, GiveUpAfter: r.GiveUpAfter}
	}
	if !stored {
		policy.Mode = doubt.Returning
	}
	return policy
}
