// Package sluice is the entry point of the Sluice channel pipeline engine.
package sluice

import (
	"os"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/internal/cli"
)

// Main runs the sluice command and exits. A program that calls it with kinds
// of its own is a Sluice whose channel files can use them.
func Main(extra ...devices.Kind) {
	os.Exit(cli.Run(os.Args[1:], append(builtin.Kinds(), extra...), os.Stdout, os.Stderr))
}
