package engine

import (
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/plan"
	"github.com/sluice-engine/sluice/internal/record/layout"
)

// A Channel is one version of a channel file, with its devices open.
type Channel struct {
	*config.Channel
	// ID, Order and Layout are what the database had stored for the channel when it was loaded.
	ID     string
	Order  layout.Order
	Layout *layout.Channel
	// OpenDevices has one entry for each device of the file, the queues included.
	OpenDevices []*Device
	Queues      []*Queue
	Log         *slog.Logger

	gate       pauseGate
	lifecycle  lifecycle
	reloadGate reloadGate
	// unconfirmed is set while an edit keeps the channel stopped on this node.
	unconfirmed atomic.Pointer[UnconfirmedEdit]
}

// IsHalted reports whether the channel is stopped or its source is paused.
func (c *Channel) IsHalted() bool { return c.gate.isClosed() }

func (c *Channel) forPlan() *plan.Loaded {
	loaded := &plan.Loaded{Channel: c.Channel, ID: c.ID, Order: c.Order, Unconfirmed: c.Unconfirmed() != nil}
	for _, q := range c.Queues {
		loaded.Queues = append(loaded.Queues, q.ID)
	}
	return loaded
}

// close closes the channel's queues and devices. Nothing may be using them.
func (c *Channel) close() {
	defer c.lifecycle.interrupt(nil)
	for _, d := range c.OpenDevices {
		if d.LoadedQueue != nil {
			d.LoadedQueue.Close()
			continue
		}
		closer, ok := d.opened.(io.Closer)
		if !ok {
			continue
		}
		if err := closer.Close(); err != nil {
			d.log.Warn("the device did not close cleanly", "error", err)
		}
	}
}
