package stage

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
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
	// UsesSecret says that a secret is filled into a setting that the device reads as data.
	UsesSecret bool
	// Report hears each of the device's results.
	Report func(devices.Result)
	// Latency times each of the device's calls.
	Latency *Latency
}
