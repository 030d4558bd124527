package engine

import (
	"context"
	"sync"
)

// A pauseGate says whether a channel's source may take messages in. The zero value is open.
type pauseGate struct {
	mu     sync.Mutex
	closed bool
	// endPeriod wakes [pauseGate.whileOpen] when the gate opens or closes.
	endPeriod context.CancelFunc
}

func (g *pauseGate) set(closed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed != closed && g.endPeriod != nil {
		g.endPeriod()
	}
	g.closed = closed
}

func (g *pauseGate) isClosed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.closed
}

// whileOpen calls run each time that the gate opens, with a context that ends when it closes. It returns when ctx ends.
func (g *pauseGate) whileOpen(ctx context.Context, run func(context.Context)) {
	for ctx.Err() == nil {
		period, endPeriod := context.WithCancel(ctx)
		g.mu.Lock()
		closed := g.closed
		g.endPeriod = endPeriod
		g.mu.Unlock()
		if !closed {
			run(period)
		}
		<-period.Done()
		endPeriod()
	}
}
