package cli

import (
	"errors"
	"os"
	"runtime/debug"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
)

// defaultBudget is that of --memory-budget.
const defaultBudget = 256 * devices.MB

type resourceFlags struct {
	MemoryBudget        devices.Size `group:"Limits" default:"256MB" help:"The most memory for messages, over all queues, and at least 1MB. At the limit sources and lanes wait, and callers get 503."`
	MaxConnections      uint16       `group:"Limits" default:"1000" help:"The most open connections to --listen. At the limit new ones wait, and those idle for 1s are closed. Requests that bring messages may use half, and then get 503."`
	DatabaseConnections uint16       `group:"Limits" placeholder:"N" help:"The most database connections for messages, jobs and maintenance (the URL's pool_max_conns, or 16). A node opens 6 more."`
}

func (f resourceFlags) checkResources() error {
	switch {
	case f.MemoryBudget < devices.MB:
		return errors.New("--memory-budget must be at least 1MB")
	case f.MaxConnections < 2:
		return errors.New("--max-connections must be at least 2")
	}
	return nil
}

// sizeProcess fits the garbage collector and the workers of jq to the memory budget.
func (f resourceFlags) sizeProcess(maxBody devices.Size) {
	worker.Scale(int(f.MemoryBudget / defaultBudget))
	if os.Getenv("GOMEMLIMIT") == "" {
		// Left alone, the collector lets the heap grow to twice what is in use.
		debug.SetMemoryLimit(int64(max(max(f.MemoryBudget, defaultBudget)*3/2, 6*maxBody)))
	}
}
