package cli

import (
	"errors"
	"os"
	"runtime/debug"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/worker"
)

// defaultBudget is that of --memory-budget.
const defaultBudget = 256 * devices.MB

type overloadFlags struct {
	MemoryBudget        devices.Size `group:"Limits" default:"256MB" help:"The most memory for messages, over all queues."`
	MaxConnections      uint16       `group:"Limits" default:"1000" help:"The most open connections to --listen."`
	DatabaseConnections uint16       `group:"Limits" placeholder:"N" help:"The most connections to the database that move messages (the URL's pool_max_conns, or 16)."`
}

func (f overloadFlags) checkOverload() error {
	switch {
	case f.MemoryBudget < devices.MB:
		return errors.New("--memory-budget must be at least 1MB")
	case f.MaxConnections < 2:
		return errors.New("--max-connections must be at least 2")
	}
	return nil
}

// sizeProcess fits the garbage collector and the workers of jq to the memory budget.
func (f overloadFlags) sizeProcess(maxBody devices.Size) {
	worker.Scale(int(f.MemoryBudget / defaultBudget))
	if os.Getenv("GOMEMLIMIT") == "" {
		// Left alone, the collector lets the heap grow to twice what is in use.
		debug.SetMemoryLimit(int64(max(max(f.MemoryBudget, defaultBudget)*3/2, 6*maxBody)))
	}
}
