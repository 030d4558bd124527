package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

var errHalted = errors.New("the source is paused, or its channel is stopped")

// watchHalts applies halts to this node's sources, whichever node made them. A halt is the stop of a channel or
// the pause of its source.
func (e *Engine) watchHalts(ctx context.Context) {
	poll := time.NewTicker(heartbeatInterval)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.haltsChanged:
		case <-poll.C:
		}
		if err := e.ReadHalts(ctx); err != nil {
			e.database.Report(err)
		}
	}
}

// ReadHalts applies the stored halts to the sources of this node.
// It makes one read at a time, so that an older answer never follows a newer.
func (e *Engine) ReadHalts(ctx context.Context) error {
	e.haltsMu.Lock()
	defer e.haltsMu.Unlock()
	return setPauseGates(ctx, e.db, e.Snapshot().Channels)
}

// setPauseGates closes the gate of each channel that is halted or unconfirmed, and opens the others.
func setPauseGates(ctx context.Context, db *repository.DB, channels []*Channel) error {
	halted, err := cluster.HaltedChannels(ctx, db)
	if err != nil {
		return err
	}
	for _, c := range channels {
		c.gate.set(slices.Contains(halted, c.ID) || c.unconfirmed.Load() != nil)
	}
	return nil
}
