package engine

import (
	"context"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
)

// MemoryUse is the state of one part of the memory budget.
type MemoryUse = budget.Use

// Memory returns the use and the limit of each part of this node's memory budget.
func (e *Engine) Memory() []MemoryUse { return e.budget.Uses() }

// Room is the [devices.Memory] for bodies that the API receives for the queue.
func (q *Queue) Room(ctx context.Context, size devices.Size) (devices.Hold, error) {
	return q.queue.Callers.Take(ctx, size)
}
