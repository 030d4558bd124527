//go:build !linux

package worker

import (
	"os"

	"github.com/sluice-engine/sluice/devices"
)

func executable() (string, error) { return os.Executable() }

// setKernelLimits has nothing to add to the guard on this system.
func setKernelLimits(devices.Size) {}

func awaitInput() {}
