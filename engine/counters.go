package engine

import (
	"sync"

	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
)

// Counters measure a device since this node started. They are kept by the device's ID, so they survive a reload.
type Counters struct {
	Latency stage.Latency
	// Totals is used only if the device is a queue.
	Totals queue.Totals
}

// A counterSet has the counters of every device that this node has run.
type counterSet struct{ byID sync.Map }

func (s *counterSet) of(channel, device string) *Counters {
	c, _ := s.byID.LoadOrStore([2]string{channel, device}, new(Counters))
	return c.(*Counters)
}
