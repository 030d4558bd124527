package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/stage"
)

var errReplaced = errors.New("a reload has replaced or removed the channel")

// A reloadGate makes a channel's source wait during a reload. A reload first checks the stored messages, and then
// replaces the channel. The gate blocks new messages from before the check until after the replacement.
// The zero value is unlocked.
type reloadGate struct {
	mu sync.Mutex
	// storing counts the emits that are under way.
	storing int
	// unlocked is nil unless the gate is locked. It is closed when the gate is unlocked.
	unlocked chan struct{}
	// replaced is set once a reload has replaced or removed the channel.
	replaced bool
	// next is the new version of the channel. It is nil if the channel was removed.
	next *Channel
}

func (g *reloadGate) lock() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.unlocked == nil {
		g.unlocked = make(chan struct{})
	}
}

// unlock does nothing if the gate is not locked.
func (g *reloadGate) unlock() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.unlocked != nil {
		close(g.unlocked)
		g.unlocked = nil
	}
}

// redirect sends the waiting emits, and all later ones, to the next version.
func (g *reloadGate) redirect(next *Channel) {
	g.mu.Lock()
	g.replaced = true
	g.next = next
	g.mu.Unlock()
	g.unlock()
}

func (g *reloadGate) isLocked() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.unlocked != nil
}

func (g *reloadGate) idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.storing == 0
}

// enter waits while the gate is locked. If the channel has been replaced, it returns the next version. If it
// returns neither that nor an error, the caller may store messages, and must then call leave.
func (g *reloadGate) enter(ctx context.Context) (next *Channel, err error) {
	g.mu.Lock()
	for g.unlocked != nil {
		unlocked := g.unlocked
		g.mu.Unlock()
		select {
		case <-unlocked:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	switch {
	case !g.replaced:
		g.storing++
	case g.next == nil:
		return nil, errReplaced
	}
	return g.next, nil
}

func (g *reloadGate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.storing--
}

// emit gives the messages of the channel's source to its first queue.
func (c *Channel) emit(ctx, workCtx context.Context, from queue.Caller, messages []*devices.Message) []devices.Verdict {
	next, err := c.reloadGate.enter(ctx)
	if err != nil {
		return queue.RejectAll(messages, err)
	}
	if next == nil {
		verdicts := c.store(ctx, workCtx, from, messages)
		// A file that has stopped for a reload continues after it, and so do the messages behind it.
		if i := slices.IndexFunc(verdicts, func(v devices.Verdict) bool { return errors.Is(v.Err, queue.ErrYielded) }); i >= 0 {
			copy(verdicts[i:], c.emit(ctx, workCtx, from, messages[i:]))
		}
		return verdicts
	}
	entered := next.lifecycle.enter()
	if !entered {
		return queue.RejectAll(messages, errReplaced)
	}
	defer next.lifecycle.leave()
	return next.emit(ctx, next.lifecycle.workCtx, from, messages)
}

// store is [Channel.emit] for a caller that has entered the reload gate.
func (c *Channel) store(ctx, workCtx context.Context, from queue.Caller, messages []*devices.Message) []devices.Verdict {
	defer c.reloadGate.leave()
	from.MustYield = c.reloadGate.isLocked
	if !from.CanWait {
		ctx = stage.WithSender(ctx, workCtx)
	}
	return c.Queues[0].Emit(ctx, workCtx, from, messages)
}
