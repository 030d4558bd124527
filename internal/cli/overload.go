package cli

import (
	"errors"

	"github.com/sluice-engine/sluice/devices"
)

type overloadFlags struct {
	MemoryBudget        devices.Size `group:"Limits" default:"256MB" help:"The most bytes of bodies in memory, over all queues."`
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
