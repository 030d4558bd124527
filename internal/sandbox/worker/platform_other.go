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

func residentLimit(limit devices.Size) devices.Size { return limit }

// residentMemory is unknown on this system.
func residentMemory(int) devices.Size { return 0 }
